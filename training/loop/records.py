"""A run's folder: the model, the state to resume from, the log and TensorBoard's events."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofr_sdk.errors import CheckpointError, SettingError
from ofr_sdk.files import replacing
from ofr_sdk.training import checkpoint
from ofr_sdk.training.loop.trainer import Trainer
from ofr_sdk.training.recipes.settings import Table, flattened

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
MODEL, STATE, LOG = "model.safetensors", "state.pt", "log.jsonl"


def read_state(folder: Path) -> Table | None:
    path = folder / STATE
    if not path.exists():
        for name in (name for name in (MODEL, LOG) if (folder / name).exists()):
            raise SettingError(f"{folder} holds {name} but no {STATE}; choose another with -o")
        return None
    try:
        state = torch.load(path, "cpu", weights_only=True)
        version = state["format_version"]
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise CheckpointError(
            f"{path}: damaged; start a new run with --from {folder / MODEL}"
        ) from error
    if version != FORMAT_VERSION:
        raise CheckpointError(f"{path}: format {version}, but this release reads {FORMAT_VERSION}")
    return state if state["step"] else None


def resume(trainer: Trainer, state: Table, identity: Table, folder: Path, changed: bool) -> None:
    """Continue the run in `state`. It must be this very run, unless it may have `changed`."""
    then, now = (
        flattened(json.loads(state["identity"])),
        flattened(json.loads(json.dumps(identity))),
    )
    differences = [
        f"{key.removeprefix('settings.')} was {then.get(key)!r} and is {now.get(key)!r}"
        for key in sorted(then.keys() | now.keys())
        if then.get(key) != now.get(key) and key != "settings.steps"
    ]
    if differences and not changed:
        raise SettingError(
            f"{folder} holds another run: {'; '.join(differences)}. Choose another folder "
            "with -o, or continue this one with --accept-changes"
        )
    try:
        trainer.load_state_dict(state["trainer"])
    except (RuntimeError, ValueError) as error:
        raise CheckpointError(
            f"{folder / STATE} is of another network or optimiser; start a new run with "
            f"--from {folder / MODEL}"
        ) from error
    trainer.step = state["step"]


class Records:
    def __init__(self, folder: Path, identity: Table, step: int) -> None:
        """Whatever was logged after `step` is dropped, since those steps will be taken again."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._identity = folder, identity
        if not step:  # marks the folder as a run's, whose log may be replaced
            self._save_state(0)
        path = folder / LOG
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        with replacing(path) as partial:
            partial.write_text("".join(kept))
        self._board: Any = None
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            log.info("TensorBoard is not installed: the curves are in %s alone", path)
        else:
            self._board = SummaryWriter(str(folder), purge_step=step + 1)

    def numbers(self, step: int, group: str, values: dict[str, float]) -> None:
        named = {f"{group}/{name}": value for name, value in values.items()}
        with (self.folder / LOG).open("a") as file:
            print(json.dumps({"step": step} | named), file=file)
        for name, value in named.items() if self._board else ():
            self._board.add_scalar(name, value, step)

    def picture(self, step: int, name: str, plane: np.ndarray) -> None:
        if self._board:
            self._board.add_image(name, plane.clip(0, 1), step, dataformats="HW")

    def save(self, trainer: Trainer) -> None:
        checkpoint.save(
            trainer.average, self.folder / MODEL, self._identity | {"steps": trainer.step}
        )
        identity = json.dumps(self._identity)
        self._save_state(trainer.step, identity=identity, trainer=trainer.state_dict())

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _save_state(self, step: int, **content: Any) -> None:
        with replacing(self.folder / STATE) as partial:
            torch.save({"format_version": FORMAT_VERSION, "step": step} | content, partial)
