"""The pixel operations on a GPU: a frame goes up once and comes down once, or stays there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ofr_sdk.backends.cuda.frames import CudaPicture
from ofr_sdk.backends.cuda.memory import DeviceMemory, laid_out
from ofr_sdk.backends.cuda.samples import DeviceSamples, blocks_of
from ofr_sdk.pictures.samples import SamplePicture
from ofr_sdk.pictures.view import View
from ofr_sdk.plugins import pixels as kernels
from ofr_sdk.plugins.driver import call
from ofr_sdk.repair.pixels import Pixels, PlaneChange, Planes, Samples

MAX_SUBSAMPLING = 2
"""Coarser chroma, as in 4:1:1, is left to the host's code. So is float64."""


class DevicePixels(Pixels):
    """Its samples are `DeviceSamples`, or the picture itself where the host's code serves."""

    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory

    def load(self, picture: SamplePicture) -> Samples:
        memory = self._memory
        if isinstance(picture, CudaPicture) and picture.is_within_reach(memory.context):
            with memory.queueing():
                call("cuStreamWaitEvent", memory.stream, picture.copied.handle, 0)
            return picture.samples()
        dtype = picture.components[0].dtype.newbyteorder("=")
        if dtype.name not in kernels.KINDS or max(picture.coding.subsampling) > MAX_SUBSAMPLING:
            return picture
        blocks, places = blocks_of(picture.components)
        tensor = memory.upload_joined(blocks, dtype)
        return DeviceSamples(picture, dtype, places, tensor.address, tensor)

    def unpack(self, samples: Samples, view: View) -> Planes:
        if not isinstance(samples, DeviceSamples):
            return super().unpack(samples, view)
        frame = samples.described(view)
        shapes = [(-(-p.height // p.down), -(-p.width // p.across)) for p in frame.parts]
        if samples.picture.coding.family == "rgb":
            return self._planes(frame, shapes, "unpack_rgb", shapes[1])
        return self._planes(frame, shapes, "unpack")

    def patches(self, samples: Samples, view: View, corners: np.ndarray, side: int) -> Planes:
        if not isinstance(samples, DeviceSamples):
            return super().patches(samples, view, corners, side)
        if samples.uploaded:  # the host has the samples too
            return super().patches(samples.picture, view, corners, side)
        starts = self._memory.upload(np.asarray(corners, np.int32))
        frame = samples.described(view)._replace(corners=starts.address, side=side)
        squares = self._planes(frame, [(len(corners), side, side)] * len(frame.parts), "patches")
        planes = samples.picture.coding.planes([part.reshape(-1, side) for part in squares])
        return [plane.reshape(-1, side, side) for plane in planes]

    def blend(self, samples: Samples, view: View, changes: Sequence[PlaneChange]) -> Any:
        if not isinstance(samples, DeviceSamples):
            return super().blend(samples, view, changes)
        memory, picture = self._memory, samples.picture
        arrays = [array for change in changes for array in change if array is not None]
        if not arrays:
            return picture.edited()
        maps = memory.upload_joined(arrays, np.dtype(np.float32))
        if samples.uploaded is None:
            assert isinstance(picture, CudaPicture)
            with memory.queueing() as done:
                self._queue_blend(samples, view, changes, maps.address, picture.result_address)
            memory.wait(done)
            return picture.result
        with memory.queueing():
            result = memory.empty(samples.uploaded.shape, samples.dtype)
            self._queue_blend(samples, view, changes, maps.address, result.address)

        def edit(components: Sequence[np.ndarray]) -> None:
            blocks = blocks_of(components)[0]
            with memory.downloaded(result) as joined:
                parts = laid_out(joined, [block.shape for block in blocks])
                for block, part in zip(blocks, parts, strict=True):
                    block[...] = part

        return picture.edited(edit)

    def _planes(
        self,
        frame: kernels.Frame,
        shapes: Sequence[tuple[int, ...]],
        kernel: str,
        shared_grid: tuple[int, int] | None = None,
    ) -> Planes:
        """What a kernel makes of each component, in one download. With a grid, it runs once."""
        memory, sizes = self._memory, [math.prod(shape) for shape in shapes]
        with memory.queueing():
            result = memory.empty((sum(sizes),), np.float32)
            parts = tuple(
                part._replace(result=result.address + result.dtype.itemsize * sum(sizes[:index]))
                for index, part in enumerate(frame.parts)
            )
            if shared_grid:
                kernels.run(kernel, frame._replace(parts=parts), *shared_grid, memory.stream)
            else:
                for part, (*layers, rows, columns) in zip(parts, shapes, strict=True):
                    alone = frame._replace(parts=(part,))
                    kernels.run(kernel, alone, rows, columns, memory.stream, *layers)
        return laid_out(memory.download(result), shapes)

    def _queue_blend(
        self,
        samples: DeviceSamples,
        view: View,
        changes: Sequence[PlaneChange],
        maps: int,
        target: int,
    ) -> None:
        """`maps` is the address of the changes' arrays, end to end."""
        frame = samples.described(view, target)
        parts = list(frame.parts)
        for index, change in enumerate(changes):
            placed: dict[str, Any] = {}
            for name, array in change._asdict().items():
                if array is not None:
                    placed[name] = kernels.Map(maps, *array.shape)
                    maps += array.size * np.dtype(np.float32).itemsize
            parts[index] = parts[index]._replace(**placed)
        rgb = samples.picture.coding.family == "rgb"
        for group in [tuple(parts)] if rgb else [(part,) for part in parts]:
            size = group[0].rows, group[0].columns
            name = "blend_rgb" if rgb else "blend"
            kernels.run(name, frame._replace(parts=group), *size, self._memory.stream)
