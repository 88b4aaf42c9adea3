"""A recipe: every setting of a training run. The files that it reads are not among them."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from ofr_sdk.errors import SettingError
from ofr_sdk.training.damage.film import FilmDamage
from ofr_sdk.training.data.pool import PoolSettings
from ofr_sdk.training.recipes.settings import (
    Count,
    Positive,
    Share,
    Table,
    assignment,
    checked,
    merged,
)

RECIPES = Path(__file__).parent
Decay = Annotated[float, 0, 0.99999]


@dataclass(frozen=True)
class Batch:
    """What each process takes at a step."""

    clips: Count = 1
    frames: Annotated[int, 2, 1000] = 7
    height: Count = 256
    width: Count = 256

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.frames, self.height, self.width


@dataclass(frozen=True)
class Finish(Batch):
    share: Share = 0.0
    """The last part of the steps, which takes batches like this instead."""


@dataclass(frozen=True)
class Data:
    scenes: Literal["plain", "varied"] = "plain"
    """Crops as they are, or with their speed, zoom and tone varied."""
    short_side: int = 0
    """Clean footage is reduced to this. 0 keeps its size."""
    lookalikes: Share = 0.0
    """Varied scenes that also get things which resemble damage: weather, birds, glints and more."""
    lively: Share = 0.0
    """Varied scenes that are picked from the footage for motion that the flow cannot follow."""


@dataclass(frozen=True)
class Damage:
    preset: Literal["film", "rtn", "dart"] = "film"
    clean_share: Share = 0.0
    enlarged_share: Share = 0.0
    """Clips damaged at a smaller size and enlarged, as in a 2K scan."""
    colour_share: Share = 0.0
    """Clips in colour. A restorer learns from one plane of each, since it repairs all alike."""
    soft_share: Share = 0.0
    """Clips that are also blurred, resampled and compressed, while their target stays sharp."""
    video: bool = True
    """Whether some of those go through a video codec, which needs PyAV."""
    film: FilmDamage = field(default_factory=FilmDamage)


@dataclass(frozen=True)
class Loss:
    """The weight of each term, and its own settings. A weight of 0 leaves the term out."""

    pixel: Literal["l1", "rms", "log"] = "l1"
    damage_weight: float = 0.0
    """A damaged pixel counts 1 + this."""
    harm: float = 0.0
    """On sound pixels whose error grew by more than grain: picture that was erased."""
    left: float = 0.0
    """On damaged pixels whose error is still more than grain."""
    masks: float = 0.0
    masks_positive: Positive = 2.0
    gate: float = 0.0
    gate_form: Literal["dart", "entropy"] = "dart"
    ratr: float = 0.0
    ratr_inter: float = 0.5
    ratr_temperature: Positive = 0.1
    ratr_ends: bool = True
    ratr_centred: bool = False
    perceptual: float = 0.0
    vgg: Literal["vgg11", "vgg13", "vgg16", "vgg19"] = "vgg19"
    adversarial: float = 0.0
    adversarial_form: Literal["hinge", "bce"] = "hinge"
    discriminator: tuple[Count, ...] = (64, 128, 128, 128, 128)


@dataclass(frozen=True)
class Optimiser:
    rate: Positive = 2e-4
    """Adam's, for the discriminator too."""
    betas: tuple[Decay, Decay] = (0.9, 0.99)
    decay: float = 0.0
    muon_rate: float = 0.0
    """Above 0, Muon trains the convolution kernels, and Adam the rest."""
    muon_decay: float = 0.0
    clip: float = 0.0
    """The largest norm of the gradient."""
    warm_up: int = 0
    flat: Share = 1.0
    """The share of the steps after which the rates fall in a line to 0."""
    halvings: tuple[Share, ...] = ()
    only: str = ""
    """Train just the part of the restorer whose tensors' names begin with this."""
    average: Decay = 0.0
    """The decay of the running average of the weights, which is what is saved."""


@dataclass(frozen=True)
class AnchorTraining:
    variant: Literal["none", "judge", "correct", "guide"] = "none"
    """With a variant, `steps` train ANCHOR on the frozen restorer."""
    network: dict[str, Any] = field(default_factory=dict)
    repairs: Count = 256
    """That a judge learns from at each step."""
    strength_steps: int = 0
    strength_rate: Positive = 0.08
    guided_steps: int = 0
    """Guide then fine-tunes the restorer for this long, with Adam."""
    guided_rate: Positive = 2e-8


@dataclass(frozen=True)
class Run:
    """How the work is done. These may change when a run is resumed."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["float32", "mixed", "bfloat16", "float16"] = "float32"
    threads: int = 0
    """For torch and OpenCV. 0 leaves it to them."""
    workers: int = 0
    """Processes that prepare data ahead."""
    log_every: Count = 50
    save_every: Count = 500
    validate_every: Count = 1000
    validation_clips: Count = 16
    stop_at: int = 0
    """Save and stop after this step, without changing the schedule."""


@dataclass(frozen=True)
class Recipe:
    model: Literal["dart", "fast", "mgfrofr", "mambaofr", "rtn"] = "dart"
    size: Literal["compact", "paper"] = "compact"
    start: str = ""
    """Shipped weights to start from, unless a checkpoint is given."""
    steps: Count = 1000
    seed: int = 0
    network: dict[str, Any] = field(default_factory=dict)
    """Fields of the design's settings, such as `DartConfig` or `PaperConfig`."""
    anchor: AnchorTraining = AnchorTraining()
    batch: Batch = Batch()
    finish: Finish = Finish()
    data: Data = Data()
    damage: Damage = Damage()
    pool: PoolSettings = field(default_factory=PoolSettings)
    loss: Loss = Loss()
    optimiser: Optimiser = Optimiser()
    run: Run = Run()

    def batch_at(self, step: int) -> Batch:
        late = self.finish.share and step >= self.steps * (1 - self.finish.share)
        return self.finish if late else self.batch


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(source: str | Path, changes: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a TOML file, with `changes` such as "loss.ratr=0"."""
    table = _read(str(source), Path(), ())
    for change in changes:
        table = merged(table, assignment(change))
    try:
        return Recipe(**checked(Recipe, table))
    except SettingError as error:
        raise SettingError(f"{source}: {error}") from None


def _read(source: str, folder: Path, extending: tuple[Path, ...]) -> Table:
    path = RECIPES / f"{source}.toml" if source in shipped_recipes() else folder / source
    if not path.is_file():
        named = f"{extending[-1]} extends {source!r}" if extending else source
        raise SettingError(
            f"{named}: no such recipe file; the shipped ones are {', '.join(shipped_recipes())}"
        )
    if path.resolve() in extending:
        raise SettingError(f"{path}: extends itself")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingError(f"{path}: not TOML in UTF-8: {error}") from error
    if not table:
        raise SettingError(f"{path}: holds no settings")
    if "extends" not in table:
        return table
    base = _read(str(table.pop("extends")), path.parent, (*extending, path.resolve()))
    return merged(base, table)
