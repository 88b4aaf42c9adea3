"""A training run from start to finish, or from where it stopped."""

from __future__ import annotations

import hashlib
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch

from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.training.data import feeds
from ofr_sdk.training.data.inputs import Inputs, Sources
from ofr_sdk.training.data.loader import Loader
from ofr_sdk.training.loop.processes import joined
from ofr_sdk.training.loop.records import MODEL, Records, read_state, resume
from ofr_sdk.training.loop.start import start_file, starting_network
from ofr_sdk.training.loop.trainer import Trainer
from ofr_sdk.training.loop.validation import validate
from ofr_sdk.training.losses.objective import Objective
from ofr_sdk.training.recipes.recipe import Batch, Finish, Recipe
from ofr_sdk.training.recipes.settings import Table

log = logging.getLogger(__name__)
_RANKS = 2**20
"""Seeds are this far apart, so that no two processes or runs share data. Validation has its own."""


def train(recipe: Recipe, inputs: Inputs, folder: Path, accept_changes: bool = False) -> Path:
    """Train into `folder`, resuming the run that is there, and return the model's path."""
    with joined(recipe.run) as process, ExitStack() as stack:
        torch.manual_seed(recipe.seed)  # every process builds the same weights
        network = starting_network(recipe, inputs)
        feeds.check_shapes(recipe, network.traits)
        objective = Objective(recipe.loss, network.traits, inputs.vgg_weights)
        trainer = Trainer(recipe, network, objective, process)
        sources = Sources(recipe, inputs)
        identity = _identity(recipe, inputs) | {"data": sources.summary, "processes": process.count}
        if state := process.from_first(None if process.rank else read_state(folder)):
            resume(trainer, state, identity, folder, accept_changes)
        seed = recipe.seed * _RANKS + process.rank
        steps = range(trainer.step, min(trainer.steps, recipe.run.stop_at or trainer.steps))
        loader = Loader(process.device, recipe.run.workers)
        if recipe.anchor.variant == "judge":
            batches = feeds.cases(recipe, network, sources.training, seed, steps, loader)
        else:
            batches = feeds.batches(recipe, network.traits, sources.training, seed, steps, loader)
        stack.enter_context(closing(batches))
        if process.rank:
            for batch in batches:
                trainer.take_step(batch)
        else:
            records = stack.enter_context(closing(Records(folder, identity, trainer.step)))
            _lead(trainer, steps, batches, _held_out(trainer, sources), records)
    return folder / MODEL


def _lead(
    trainer: Trainer,
    steps: range,
    batches: Iterator[Tensors],
    held_out: list[Tensors],
    records: Records,
) -> None:
    """The first process's loop, which also logs, validates and saves."""
    run, since = trainer.recipe.run, time.monotonic()
    log.info(
        "%s %s on %s in %s: %d of %d steps are done",
        *(trainer.network.size, trainer.network.model, trainer.process.device),
        *(str(trainer.process.dtype).removeprefix("torch."), trainer.step, trainer.steps),
    )
    recent: list[dict[str, torch.Tensor]] = []
    ends = {steps.stop, *(phase.steps.stop for phase in trainer.phases)}
    with _interruption() as interrupted:
        for batch in batches:
            recent.append(trainer.take_step(batch))
            step = trainer.step
            if step in ends or step % run.log_every == 0:
                terms = {k: torch.stack([t[k] for t in recent]).mean().item() for k in recent[0]}
                pace = (time.monotonic() - since) / len(recent)
                records.numbers(step, "loss", terms)
                log.info("step %d/%d  %s  %.3f s a step", step, trainer.steps, _line(terms), pace)
                recent, since = [], time.monotonic()
            if step in ends or step % run.save_every == 0 or interrupted.is_set():
                records.save(trainer)
            if interrupted.is_set():
                log.info("Stopped after step %d; the same command resumes", step)
                raise KeyboardInterrupt
            if (step in ends or step % run.validate_every == 0) and "frame" in batch:
                scores, sheet = validate(trainer.average, held_out or [batch])
                records.picture(step, "validation" if held_out else "training", sheet)
                if held_out:
                    records.numbers(step, "validation", scores)
                    log.info("validation  %s", _line(scores))
    log.info("The model is %s", records.folder / MODEL)


def _held_out(trainer: Trainer, sources: Sources) -> list[Tensors]:
    """The same clips at every validation, whatever the seed."""
    if not sources.validation:
        return []
    recipe, traits = trainer.recipe, trainer.network.traits
    shape = recipe.batch.shape if traits.motion == "graphs" else recipe.pool.region
    one_each = replace(recipe.pool, regions=1, steps_per_region=1.0)
    recipe = replace(recipe, batch=Batch(1, *shape), finish=Finish(), pool=one_each)
    steps, loader = range(recipe.run.validation_clips), Loader(trainer.process.device)
    return list(feeds.batches(recipe, traits, sources.validation, _RANKS - 1, steps, loader))


def _identity(recipe: Recipe, inputs: Inputs) -> Table:
    """What makes this run the one it is. It is the model's provenance, so it holds no paths."""
    settings = asdict(recipe)
    del settings["run"], settings["start"]
    identity: Table = {"settings": settings}
    for name, path in (("start", start_file(recipe, inputs)), ("raft", inputs.flow_checkpoint)):
        if path:
            with path.open("rb") as file:
                identity[f"{name}_sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
    return identity


def _line(values: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.5g}" for name, value in values.items())


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C, or a cluster's SIGTERM, lets the step finish and be saved. A second does not wait."""
    asked = threading.Event()

    def ask(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    in_charge = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, ask) for n in (signal.SIGINT, signal.SIGTERM) if in_charge}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
