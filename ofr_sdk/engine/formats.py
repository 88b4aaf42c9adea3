"""The manifest as it is stored: writing format 2, and reading formats 1 and 2.

Format 2 is `Manifest` as JSON, with two more keys: `format_version`, and `graphs`, which holds the
SHA-256 of each stage's graph. A key that this release does not know is refused.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import msgspec

from ofr_sdk.engine.manifest import Manifest

FORMAT_VERSION = 2

# What the names in format 1 meant. Retuning today's presets must not change a stored engine.
_FLOW_FIELDS = ("search", "refine", "stride", "smoothing", "guide", "cubic")
_FORMAT_1_FLOWS = {
    "dis": (4, 1, 4, 4, 4, True),
    "dis-medium": (4, 2, 4, 3, 4, True),
    "dis-fast": (4, 2, 6, 1, 4, True),
    "dis-coarse": (8, 4, 4, 1, 8, False),
    "graphs": (4, 2, 6, 1, 4, True),
}


class NewerFormat(ValueError):
    """The manifest is from a later release."""


def written(manifest: Manifest, digests: Mapping[str, str]) -> bytes:
    """The stored form of a manifest whose graphs have these hashes."""
    data = {"format_version": FORMAT_VERSION} | asdict(manifest) | {"graphs": dict(digests)}
    return json.dumps(data, indent=1).encode()


def parsed(stored: bytes) -> tuple[Manifest, dict[str, str] | None]:
    """A manifest, and its graphs' hashes if its format has them. Raises ValueError if it is bad."""
    try:
        data = msgspec.convert(json.loads(stored), dict[str, Any])
        version = data.pop("format_version", None)
        if type(version) is not int or version < 1:
            raise ValueError("its manifest states no format_version")
        if version > FORMAT_VERSION:
            raise NewerFormat(
                f"engine format {version} is newer than this release reads ({FORMAT_VERSION})"
            )
        if version == 1:
            data, digests = _from_format_1(data), None
        else:
            digests = msgspec.convert(data.pop("graphs", {}), dict[str, str])
        manifest = msgspec.convert(data, Manifest)
        if unknown := next(_unknown_keys(data, asdict(manifest)), None):
            raise ValueError(f"its manifest has {unknown!r}, which this release does not know")
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"its manifest: {error}") from error
    return manifest, digests


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    traits, stages = (msgspec.convert(data.get(k), dict[str, Any]) for k in ("traits", "stages"))
    motion = traits.get("motion", "dis")
    if not isinstance(motion, str) or motion not in _FORMAT_1_FLOWS:
        raise ValueError(f"its motion is {motion!r}, not one of {', '.join(_FORMAT_1_FLOWS)}")
    traits = traits | {
        "motion": "graphs" if motion == "graphs" else "host",
        "flow": dict(zip(_FLOW_FIELDS, _FORMAT_1_FLOWS[motion], strict=True)),
        "strengths": {"dirt": 1.0, "scratch": 1.0, "flicker": 1.0, "grain": 1.0},
    }
    # Its two designs without a state both gave their model as "dart".
    stateless = "three-frame" if "encode" in stages else "steered-median"
    design = data.get("model") if "forward" in stages else stateless
    return data | {"traits": traits, "design": design}


def _unknown_keys(given: Any, understood: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(given, dict):
        for key, value in given.items():
            if key in understood:
                yield from _unknown_keys(value, understood[key], f"{prefix}{key}.")
            else:
                yield prefix + key
