"""Scoring restored films. Only the pyiqa metrics need torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat, zip_longest
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ofr_sdk.errors import FrameError, MediaError, SettingError
from ofr_sdk.pictures import picture_of
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.training.data.clips import find_clips, match
from ofr_sdk.training.evaluation.metrics import ClipScore

if TYPE_CHECKING:
    from ofr_sdk.restorer import Restorer

OWN = ("psnr", "ssim", "flicker")
PAIRED = (*OWN, "lpips", "dists")
METRICS = (*PAIRED, "niqe", "brisque", "clipiqa+")

Scores = dict[str, float]
Judge = Callable[[SamplePicture, SamplePicture | None], float]


def evaluate(
    films: Path,
    truth: Path | None = None,
    metrics: Sequence[str] = OWN,
    restorer: Restorer | None = None,
) -> Iterator[tuple[str, Scores]]:
    """The name and scores of each clip in `films`, which `restorer` restores first if given."""
    for name in metrics:
        if name not in METRICS:
            raise SettingError(f"unknown metric {name!r}: choose from {', '.join(METRICS)}")
        if name in PAIRED and truth is None:
            raise SettingError(
                f"{name} needs the clean films too; without them, choose from "
                + ", ".join(METRICS[len(PAIRED) :])
            )
    clips = find_clips(films)
    partners = match(clips, truth) if truth else repeat(None)
    judges = {name: _pyiqa(name) for name in metrics if name not in OWN}
    for clip, partner in zip(clips, partners, strict=False):
        frames = restorer.process(clip.frames()) if restorer else clip.frames()
        try:
            scores = _score(frames, None if partner is None else partner.frames(), judges)
        except FrameError as error:
            raise MediaError(f"{clip.path}: {error}") from error
        yield clip.name, {name: scores[name] for name in metrics}


def mean(rows: Sequence[Scores]) -> Scores:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def _score(frames: Iterable[Any], truths: Iterable[Any] | None, judges: dict[str, Judge]) -> Scores:
    own = ClipScore()
    judged: list[Scores] = []
    for frame, true_frame in zip_longest(frames, truths or ()):
        if truths and (frame is None or true_frame is None):
            ended = "it" if frame is None else "its truth"
            raise FrameError(f"the lengths differ: {ended} ends after {len(judged)} frames")
        picture, truth = picture_of(frame), picture_of(true_frame) if truths else None
        if truth:
            own.add(picture.luma(), truth.luma())
        judged.append({name: judge(picture, truth) for name, judge in judges.items()})
    if not judged:
        raise FrameError("holds no frames")
    return mean(judged) | (own.result() if truths else {})


def _pyiqa(name: str) -> Judge:
    try:
        import pyiqa
    except ModuleNotFoundError as error:
        raise SettingError(
            f"{name} comes from pyiqa, which cannot be imported ({error}). Its licence forbids "
            "commercial use; if that suits you, run: pip install pyiqa"
        ) from error
    import torch

    try:
        metric = pyiqa.create_metric(name)
    except OSError as error:
        raise SettingError(f"pyiqa cannot fetch the weights of {name}: {error}") from error

    def judge(picture: SamplePicture, truth: SamplePicture | None) -> float:
        shown = [picture, truth] if truth and name in PAIRED else [picture]
        return float(metric(*(torch.from_numpy(each.rgb())[None] for each in shown)))

    return judge
