"""Old-film restoration: dust, scratches, flicker and grain."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ofr_sdk.errors import (
    BackendError,
    CheckpointError,
    EngineError,
    FrameError,
    MediaError,
    OfrError,
    SettingError,
)

if TYPE_CHECKING:
    from ofr_sdk.batches.batch import restore_folder
    from ofr_sdk.decisions import Decisions
    from ofr_sdk.engine import Engine
    from ofr_sdk.restorer import Restorer
    from ofr_sdk.results import Restored

__version__ = "0.4.0"

__all__ = [
    "BackendError",
    "CheckpointError",
    "Decisions",
    "Engine",
    "EngineError",
    "FrameError",
    "MediaError",
    "OfrError",
    "Restored",
    "Restorer",
    "SettingError",
    "restore_folder",
]

# Imported on first use, so that `ofr --help` does not wait for NumPy and OpenCV.
_MODULES = {
    "Decisions": "decisions",
    "Engine": "engine",
    "Restored": "results",
    "Restorer": "restorer",
    "restore_folder": "batches.batch",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
