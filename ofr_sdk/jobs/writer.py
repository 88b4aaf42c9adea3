"""Restored frames on their way into the workspace, a part at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from ofr_sdk.errors import MediaError
from ofr_sdk.jobs import evidence, repairs
from ofr_sdk.jobs.destination import Destination
from ofr_sdk.jobs.sidecars import COMPARISON, MASKS, REPAIRS
from ofr_sdk.jobs.workspace import Part, Workspace
from ofr_sdk.media.overlap import Lane
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.writing.encoding import Encoding
from ofr_sdk.media.writing.packets import PacketWriter
from ofr_sdk.media.writing.stills import still_encoder
from ofr_sdk.results import Restored

PICTURE = "picture"


@dataclass(frozen=True)
class Products:
    """What a job makes of each frame."""

    destination: Destination
    encodings: dict[str, Encoding]
    """By track: PICTURE, and MASKS or COMPARISON if they were asked for."""
    report: bool
    first: int
    """The number of the output's first frame."""

    def drops(self, restored: Restored) -> bool:
        """Whether this frame is left out of the picture, as a repeat."""
        wanted = self.encodings[PICTURE].viewing.drop_repeats
        return bool(wanted and restored.repeat and restored.index > self.first)

    @property
    def need_previews(self) -> bool:
        return self.report or COMPARISON in self.encodings


@contextmanager
def writing(output: Path, what: str) -> Iterator[None]:
    """Say how far a job came when a disk fills, or an encoder refuses."""
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        raise MediaError(
            f"{output}: {what} cannot be written: {error.strerror or error}"
        ) from error


class PartWriter:
    """Encodes in the background. Each part has encoders of its own, so it stands alone."""

    def __init__(self, work: Workspace, source: Source, products: Products, threads: int) -> None:
        self._work, self._reel, self._products, self._threads = work, source.reel, products, threads
        self._output = products.destination.path
        self._videos = dict(products.encodings)
        self._encode_still = None
        if not products.destination.container:
            self._encode_still = still_encoder(self._videos.pop(PICTURE), source.sequence)
        reel = source.reel
        self._lane = Lane(threads, reel.frame_bytes + 2 * reel.width * reel.height)
        self._frame_lane = Lane(threads, reel.frame_bytes, ordered=False)
        self._part: Part | None = None
        self.last_part: Part | None = None
        """The last that was saved, once the writer has been left."""
        self._repairs: list[np.ndarray] = []
        self._tracks: dict[str, PacketWriter] = {}
        self._files: list[Path] = []
        self._sealed: dict[Path, str] = {}
        """The checksums of frames, which are taken by the threads that write them."""

    def add(self, restored: Restored, before: np.ndarray | None) -> None:
        """`before` is the source frame's preview, if the products need one."""
        self._lane.submit(self._add, restored, before)

    def end_part(
        self, engine: dict[str, Any], notes: list[str], last: bool = False, before_cut: bool = False
    ) -> None:
        """Save the frames added since the last call as a `Part`, with these fields."""
        facts = {"engine": engine, "notes": list(notes), "last": last, "before_cut": before_cut}
        self._lane.submit(self._end_part, facts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            # Even after a failure elsewhere, the shots that are in the queue are worth keeping.
            with suppress(*([Exception] if error else [])):
                self._lane.drain()
        finally:
            self._lane.close()
            self._frame_lane.close()
            for track in self._tracks.values():
                track.close()

    def _add(self, restored: Restored, before: np.ndarray | None) -> None:
        index, frame = restored.index, restored.frame
        with writing(self._output, f"frame {index}"):
            part = self._part or self._begin(index)
            row = {
                "index": index,
                "stamp": frame.pts,
                "duration": frame.duration,
                "cut": bool(restored.cut),
                "repeat": bool(restored.repeat),
                "repaired_area": round(float(restored.repaired_area), 7),
                "flicker_gain": round(float(restored.flicker_gain), 5),
                "flicker_offset": round(float(restored.flicker_offset), 5),
                "repairs": len(restored.repairs),
                "area": restored.area and [int(side) for side in restored.area],
            }
            if restored.area_doubtful:
                row["area_doubtful"] = True
            if restored.transform:
                row["transform"] = [round(entry, 7) for entry in restored.transform]
            if restored.repairs:
                self._repairs.append(repairs.table_of(index, restored.repairs))
            if MASKS in self._tracks:
                self._tracks[MASKS].write(evidence.mask_frame(restored.masks, self._reel), index)
            if before is not None:
                after = evidence.preview(frame, self._reel)
                row["change"] = evidence.change(before, after)
                if COMPARISON in self._tracks:
                    self._tracks[COMPARISON].write(evidence.comparison_frame(before, after), index)
            if self._products.drops(restored):
                row["dropped"] = True
            elif PICTURE in self._tracks:
                self._tracks[PICTURE].write(frame, index)
            else:
                path = self._work.output / self._products.destination.name(index)
                self._frame_lane.submit(self._write_still, frame, index, path)
            part.frames.append(row)

    def _begin(self, start: int) -> Part:
        for kind, encoding in self._videos.items():
            self._files.append(self._work.file(start, kind))
            self._tracks[kind] = PacketWriter(self._files[-1], encoding, self._threads)
        self._part = Part(start)
        return self._part

    def _write_still(self, frame: av.VideoFrame, index: int, path: Path) -> None:
        assert self._encode_still
        with writing(self._output, f"frame {index}"):
            with path.open("wb") as file:
                file.writelines(self._encode_still(frame, index))
            self._sealed[path] = self._work.seal(path)

    def _end_part(self, facts: dict[str, Any]) -> None:
        assert self._part
        part = replace(self._part, **facts)
        with writing(self._output, f"frame {part.stop - 1}"):
            self._frame_lane.drain()
            for track in self._tracks.values():
                track.finish()
            if self._repairs:
                self._files.append(self._work.file(part.start, REPAIRS))
                repairs.save(self._files[-1], self._repairs)
            sealed = self._sealed | {file: self._work.seal(file) for file in self._files}
            self._work.commit(part, sealed)
        self._part, self._tracks, self._files, self._sealed = None, {}, [], {}
        self._repairs, self.last_part = [], part
