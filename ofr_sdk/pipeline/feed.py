"""Handing one plane of each frame to a runner, and taking the answer back."""

from __future__ import annotations

import cv2
import numpy as np

from ofr_sdk.analysis.flow import CELL, halved
from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.motion import GraphMotion
from ofr_sdk.engine import recurrence
from ofr_sdk.engine.recurrence import Tensor, Tensors
from ofr_sdk.pictures.view import Size, View, pad
from ofr_sdk.pipeline.frame import Flows
from ofr_sdk.repair.pixels import Planes

Answer = tuple[np.ndarray, np.ndarray | None]
"""The network's picture and its uint8 masks, at the size of the plane that it was given."""
Beside = tuple[Tensor, tuple[Tensor, Tensor]]
"""A neighbour, and the flows between the two frames: ahead, then back."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Feed:
    """The tasks of one plane's recurrence. `runner` is the one that serves this plane's size."""

    def __init__(self, runner: Runner, view: View, plane: int) -> None:
        self._traits = traits = runner.engine.manifest.traits
        self._plane, self._halving = plane, 2 if plane else 1
        self._size = self._at_plane(view.padded_size)
        # Where a new size means a new build, every picture area is padded to the whole frame's.
        served = view if runner.any_size else View.of(view.frame, view.scale)
        self.runner = runner.at(traits.padded(*self._at_plane(served.padded_size)))
        self._motion = GraphMotion(self.runner) if traits.motion == "graphs" else None
        self._kept = {
            n for s in ("forward", "backward", "fuse", "correct") for n in runner.inputs(s)
        }
        self._kept |= {"frame", "flow_previous", "flow_next"}
        if "neighbour" in self._kept:
            self._kept |= {"previous", "next"}

    def upload(self, planes: Planes) -> Tensor:
        frame = pad(planes[self._plane], self.runner.size)[None, None]
        low, high = self._traits.value_range
        if (low, high, self._traits.channels) != (0, 1, 1):
            frame = np.repeat(frame * (high - low) + low, self._traits.channels, 1)
        return self.runner.upload(frame)

    def describe(self, frame: Tensor) -> Tensors:
        """What an engine that finds its own flow needs of a frame."""
        return self._motion.describe(frame) if self._motion else {}

    def flows(self, found: Flows, first: Tensors, second: Tensors) -> tuple[Tensor, Tensor]:
        """The flows from the first described frame to the second, and back, on the device."""
        if self._motion:
            return self._motion.flows(first, second)
        return self._flow(found.ahead), self._flow(found.back)

    def encode(self, frame: Tensor, before: Beside | None, after: Beside | None) -> Tensors:
        """A frame's features, and whatever else the later stages take."""
        previous = before and (before[0], before[1][1])
        following = after and (after[0], after[1][0])
        if not (previous or following):  # a shot of one frame
            cells = (side // (1 if self._motion else CELL) for side in self.runner.size)
            following = frame, self.runner.upload(np.zeros((1, 2, *cells), np.float32))
        tensors = recurrence.encode(
            self.runner, recurrence.neighbourhood(frame, previous, following)
        )
        return {name: tensor for name, tensor in tensors.items() if name in self._kept}

    def fuse(self, encoded: Tensors, forward: Tensors, backward: Tensors) -> Answer:
        result = recurrence.fuse(self.runner, encoded, forward, backward)
        picture = self.runner.picture(result)
        plane = picture[0] if len(picture) == 1 else np.tensordot(_LUMA, picture, 1)
        low, high = self._traits.value_range
        if (low, high) != (0, 1):
            plane = (plane - low) / (high - low)
        rows, columns = map(slice, self._size)
        plane = np.ascontiguousarray(plane[rows, columns])
        if not self._traits.masks:
            return plane, None
        masks = self.runner.download(result["masks"])[0]
        masks = cv2.convertScaleAbs(masks.reshape(-1, masks.shape[2]), alpha=255).reshape(
            masks.shape
        )
        return plane, np.ascontiguousarray(masks[:, rows, columns])

    def _at_plane(self, size: Size) -> Size:
        return size[0] // self._halving, size[1] // self._halving

    def _flow(self, flow: np.ndarray) -> Tensor:
        if self._plane:
            flow = halved(flow)
        rows, columns = self.runner.size
        return self.runner.upload(pad(flow, (rows // CELL, columns // CELL))[None])
