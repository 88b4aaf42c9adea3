"""The options that `restore` and `batch` share."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import Any

from ofr_sdk.jobs.options import CHOICES, Options

STRENGTHS = {
    "dirt": "dust, hair and blotches",
    "scratch": "scratches",
    "flicker": "flicker",
    "grain": "grain",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("restoration").add_argument
    add("--engine", help="a .ofr file, or a shipped name such as dart (the default) or fast")
    add("--backend", default="auto", help="auto (the default), cpu, cuda, tensorrt or tensorrt-rtx")
    for name, damage in STRENGTHS.items():
        add(f"--{name}", type=float, metavar="X", help=f"0 to 1: {damage} (default: the engine's)")
    add(
        "--area",
        default="auto",
        metavar="X,Y,W,H",
        help="the picture within the frame, or auto (the default), or full; the rest is copied",
    )
    add("--stabilise", type=float, default=0.0, metavar="X", help="0 (the default) to 1: weave")
    add("--decisions", metavar="FILE", help="cuts, shots' settings, regions to protect or repair")
    add("--matte", metavar="SOURCE", help="a scanner's dirt matte: a sequence, a video, or alpha")
    add("--as-published", action="store_true", help="use the authors' own windows, on RGB")
    add("--threads", type=int, metavar="N", help="for each film (default: all cores between them)")

    add = parser.add_argument_group("files").add_argument
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--codec", choices=CHOICES["codec"], help="default: as the output's extension implies")
    add(
        "--frames",
        type=_frame_range,
        default=(0, None),
        metavar="A:B",
        help="only from frame A, counted from 0, to just before B; either may be left out",
    )
    add("--fps", help="the film's true rate, such as 18 or 24000/1001; a video's sound follows")
    add(
        "--audio",
        action="append",
        default=[],
        metavar="FILE",
        help="sound to add, once for each track (default: a sequence's only WAV, if it fits)",
    )
    add("--allow-gaps", action="store_true", help="treat missing frame numbers as cuts")
    add("--matrix", choices=CHOICES["matrix"], help="the YUV source's true colour matrix")
    add("--fields", choices=CHOICES["fields"], help="the source's true field order")

    add = parser.add_argument_group("viewing copies").add_argument
    add("--drop-repeats", action="store_true", help="leave out a transfer's repeated frames")
    add("--crop", action="store_true", help="cut the output to the picture area")
    add("--lut", metavar="FILE", help="a .cube to apply, as for a log scan")

    add = parser.add_argument_group("evidence, besides the JSON record").add_argument
    add("--masks", action="store_true", help="a video of dirt (red) and scratches (green)")
    add("--side-by-side", action="store_true", help="a video of before and after")
    add("--report", action="store_true", help="an HTML page with the most doubtful repairs")


def restorer_options(args: argparse.Namespace) -> dict[str, Any]:
    names = "engine", "backend", "area", "stabilise", "as_published", "threads", *STRENGTHS
    return {name: getattr(args, name) for name in (*names, "decisions", "matte")}


def file_options(args: argparse.Namespace) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(Options)}


def _frame_range(text: str) -> tuple[int, int | None]:
    first, colon, stop = text.partition(":")
    if not colon or not (first + stop).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a range such as 100:200, found {text!r}")
    return int(first or 0), int(stop) if stop else None
