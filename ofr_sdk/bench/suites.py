"""The benchmarks. Each yields rows of named figures."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import av
import numpy as np

from ofr_sdk.bench.commands import OFR, Cost, cost
from ofr_sdk.bench.films import write_film
from ofr_sdk.bench.idle import IdleEngine, host_time
from ofr_sdk.bench.stages import breakdown
from ofr_sdk.restorer import Restorer, usable_cores
from ofr_sdk.tuning import own_the_process

Row = dict[str, Any]
_OFF = [f"--{name}=0" for name in ("dirt", "scratch", "flicker", "grain")]


@dataclass(frozen=True)
class Film:
    width: int
    height: int
    frames: int
    pixels: str = "yuv420p"

    def __str__(self) -> str:
        return f"{self.width}x{self.height} {self.pixels}, {self.frames} frames"


_SCAN = Film(2048, 1556, 48, "gbrp10le")
_TO_FFV1 = {"DPX to FFV1": ("dpx", "out.mkv")}
_JOBS = {
    "DPX to DPX": ("dpx", "out/%06d.dpx"),
    "TIFF to TIFF": ("tif", "out/%06d.tif"),
    "DPX to ProRes": ("dpx", "out.mov"),
    "DPX to FFV1 with masks and a report": ("dpx", "out.mkv", "--masks", "--report"),
}
"""The kind of source, the output and the options of each."""


@dataclass(frozen=True)
class Bench:
    folder: Path
    make_frames: Callable[[int, tuple[int, int]], Iterable[np.ndarray]]
    engines: Sequence[str]
    peer: Sequence[str] = ()
    """A command with {in} and {out} in it."""
    only: Film | None = None
    """A film to use in place of each suite's own."""

    def cli(self) -> Iterator[Row]:
        """The whole `ofr restore` command, beside the peer."""
        for film in self._films(Film(640, 480, 12), Film(640, 480, 240), Film(1440, 1080, 200)):
            yield from self._beside_peer(film, self._path(film))

    def scans(self) -> Iterator[Row]:
        """The same on a 2K DPX scan, and then the first engine on other kinds of job."""
        for film in self._films(_SCAN):
            yield from self._beside_peer(film, self._stills(film, "dpx"))
            for name, (kind, output, *options) in _JOBS.items():
                paths = self._stills(film, kind), self._fresh() / output
                done = cost(*OFR, "restore", *paths, "--engine", self.engines[0], *options)
                yield _row(f"{self.engines[0]}, {name}", film, done)

    def host(self) -> Iterator[Row]:
        """The host's CPU time for a 2K frame, with a device that does nothing."""
        own_the_process()
        for film in self._films(_SCAN):
            for engine in self.engines:
                yield {"what": engine, "film": str(film)} | host_time(engine, self._decoded(film))

    def files(self) -> Iterator[Row]:
        """Whole jobs with that device, on one thread and on all: how fast a GPU could be fed."""
        own_the_process()
        for film, threads in product(self._films(_SCAN), sorted({1, usable_cores()})):
            restorer = Restorer(IdleEngine(self.engines[0]), threads=threads)
            restorer.restore_file(self._stills(film, "dpx"), self._fresh() / "warm" / "%06d.dpx")
            for name, (kind, output, *options) in (_TO_FFV1 | _JOBS).items():
                paths = self._stills(film, kind), self._fresh() / output
                began, used = time.perf_counter(), time.process_time()
                restorer.restore_file(
                    *paths, masks="--masks" in options, report="--report" in options
                )
                yield {
                    "what": f"{name}, {threads} thread(s)",
                    "film": str(film),
                    "fps": film.frames / (time.perf_counter() - began),
                    "CPU ms": 1000 * (time.process_time() - used) / film.frames,
                }

    def large(self) -> Iterator[Row]:
        """The same command on 16-bit 2K and 4K scans."""
        for film in self._films(Film(2048, 1556, 24, "gbrp16le"), Film(4096, 2160, 30, "gbrp16le")):
            for engine in self.engines:
                yield _row(engine, film, self._restore(film, "--engine", engine))

    def length(self) -> Iterator[Row]:
        """Time and memory at ten times the length."""
        for film in self._films(Film(320, 240, 150)):
            for each in (film, Film(film.width, film.height, 10 * film.frames)):
                yield _row(self.engines[0], each, self._restore(each, "--engine", self.engines[0]))

    def api(self) -> Iterator[Row]:
        """`Restorer.process` on decoded frames: no start-up and no coding."""
        for film in self._films(Film(640, 480, 96), Film(1440, 1080, 48)):
            frames = self._decoded(film)
            for engine in self.engines:
                restorer = Restorer(engine)
                began = time.perf_counter()
                count = sum(1 for _ in restorer.process(frames))
                yield {
                    "what": engine,
                    "film": str(film),
                    "fps": count / (time.perf_counter() - began),
                }

    def stages(self) -> Iterator[Row]:
        """Milliseconds a frame in each stage, on one thread."""
        for film in self._films(Film(640, 480, 48)):
            for engine in self.engines:
                yield {"what": engine, "film": str(film)} | breakdown(engine, self._decoded(film))

    def batch(self) -> Iterator[Row]:
        """`ofr batch` on four films, with one and with two single-threaded workers."""
        for film in self._films(Film(640, 480, 96)):
            sources = self.folder / "batch"
            sources.mkdir(exist_ok=True)
            for index in range(4):
                shutil.copy(self._path(film), sources / f"{index}.mkv")
            for workers in (1, 2):
                options = f"--workers={workers}", "--threads=1", "--engine", self.engines[0]
                done = cost(*OFR, "batch", sources, self._fresh(), *options)
                yield _row(f"{workers} worker(s)", film, done) | {
                    "fps": 4 * film.frames / done.seconds
                }

    def transcode(self) -> Iterator[Row]:
        """FFV1 to FFV1 with all strengths at 0, beside ffmpeg."""
        sizes = (720, 576, 120), (2048, 1556, 24)
        for film in self._films(*(Film(*s, p) for s in sizes for p in ("yuv420p", "gbrp16le"))):
            settings = ["-c:v", "ffv1", "-level", "3", "-g", "1", "-slicecrc", "1"]
            other = cost("ffmpeg", "-i", self._path(film), *settings, self._fresh() / "out.mkv")
            own = self._restore(film, *_OFF)
            yield _row("ofr", film, own) | {"x ffmpeg's time": own.seconds / other.seconds}

    def startup(self) -> Iterator[Row]:
        """The best of five runs."""
        load = "from ofr_sdk import Restorer; Restorer()"
        for name, command in {
            "ofr --help": (*OFR, "--help"),
            load: (sys.executable, "-c", load),
        }.items():
            yield {"what": name, "seconds": min(cost(*command).seconds for _ in range(5))}

    def export(self) -> Iterator[Row]:
        """`ofr-export --fp16` of the shipped weights, with its comparison."""
        for model in ("dart", "mgfrofr"):
            done = cost(*OFR, "export", "--model", model, "--fp16", "-o", self._fresh() / "e.ofr")
            yield {"what": model, "seconds": done.seconds, "MB": done.megabytes}

    def train(self) -> Iterator[Row]:
        """`ofr train` for 60 steps of four clips, start-up included."""
        data = self.folder / "footage"
        data.mkdir(exist_ok=True)
        shutil.copy(self._path(Film(640, 480, 48)), data)
        for recipe in ("dart", "fast", "mgfrofr"):
            settings = "--set", "steps=60", "finish.share=0", "batch.clips=4"
            done = cost(*OFR, "train", recipe, "--data", data, "-o", self._fresh(), *settings)
            yield {"what": recipe, "seconds": done.seconds, "MB": done.megabytes}

    def _beside_peer(self, film: Film, source: Path) -> Iterator[Row]:
        """Each engine with the grain removed, as the peer removes it, and then as it comes."""
        peer = None
        if self.peer:
            paths = str(source), str(self._fresh() / "peer.mkv")
            peer = cost(
                *(a.replace("{in}", paths[0]).replace("{out}", paths[1]) for a in self.peer)
            )
            yield _row("peer", film, peer)
        for engine in self.engines:
            for name, options in (engine, ["--grain=1"]), (f"{engine}, defaults", []):
                output = self._fresh() / "out.mkv"
                own = cost(*OFR, "restore", source, output, "--engine", engine, *options)
                yield _row(name, film, own) | (
                    {"x peer": peer.seconds / own.seconds} if peer else {}
                )

    def _stills(self, film: Film, kind: str) -> Path:
        """The pattern of the film's frames as images."""
        pattern = self._path(film).with_suffix(f".{kind}s") / f"%06d.{kind}"
        if not pattern.parent.exists():
            cost(*OFR, "restore", self._path(film), pattern, *_OFF)
        return pattern

    def _films(self, *usual: Film) -> Sequence[Film]:
        return [self.only] if self.only else usual

    def _path(self, film: Film) -> Path:
        path = self.folder / f"{film.width}x{film.height}-{film.frames}-{film.pixels}.mkv"
        if not path.exists():
            write_film(path, self.make_frames(film.frames, (film.height, film.width)), film.pixels)
        return path

    def _decoded(self, film: Film) -> list[av.VideoFrame]:
        with av.open(str(self._path(film))) as container:
            return list(container.decode(video=0))

    def _fresh(self) -> Path:
        folder = self.folder / "out"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def _restore(self, film: Film, *options: str) -> Cost:
        return cost(*OFR, "restore", self._path(film), self._fresh() / "out.mkv", *options)


def _row(what: str, film: Film, done: Cost) -> Row:
    return {
        "what": what,
        "film": str(film),
        "fps": film.frames / done.seconds,
        "MB": done.megabytes,
    }
