"""Scores and a picture of the averaged weights, in float32."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch

from ofr_sdk.engine.recurrence import Tensors
from ofr_sdk.training.evaluation.evaluate import Scores, mean
from ofr_sdk.training.evaluation.metrics import ClipScore
from ofr_sdk.training.loop.unroll import unroll
from ofr_sdk.training.networks.base import Network

_SHOWN_CLIPS = 4


@torch.no_grad()
def validate(network: Network, batches: Iterable[Tensors]) -> tuple[Scores, np.ndarray]:
    """The mean scores of the clips, and a sheet with a row for each of the first few.

    A row is the middle frame's input, result and target, then any masks and ANCHOR's trust.
    """
    black, white = network.traits.value_range
    scores, rows = [], []
    for batch in batches:
        result = unroll(network, batch).result
        pictures = batch["frame"], result["picture"], batch["target"]
        planes = [(picture.mean(2) - black) / (white - black) for picture in pictures]
        planes += [result[name].sum(2) for name in ("masks", "trust") if name in result]
        for clip in torch.stack(planes).movedim(2, 0).cpu().numpy():
            before, after = ClipScore(), ClipScore()
            for frame, restored, target in zip(*clip[:3], strict=True):
                before.add(frame, target)
                after.add(restored, target)
            scores.append(after.result() | {"input_psnr": before.result()["psnr"]})
            rows.append(np.hstack(clip[:, clip.shape[1] // 2]))
    return mean(scores), np.vstack(rows[:_SHOWN_CLIPS])
