"""Measure speed and memory on this machine, beside any other command."""

from __future__ import annotations

import argparse
import json
import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ofr_sdk.errors import SettingError

USUAL = ("startup", "cli", "api", "stages", "batch", "length")
SUITES = (*USUAL, "scans", "host", "files", "large", "transcode", "export", "train", "paper")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: the first six)")
    add("--engine", action="append", help="may be repeated (default: dart and fast)")
    add("--compare", default="", metavar="COMMAND", help="a peer, with {in} and {out} in it")
    add("--film", type=_film, metavar="WxHxN", help="N frames of this size, in place of the usual")
    add("--json", type=Path, metavar="FILE", help="also write the rows here")
    add("--keep", type=Path, metavar="FOLDER", help="keep the made-up films here, for the next run")


def run(args: argparse.Namespace) -> None:
    from ofr_sdk.bench.suites import Bench, Film
    from ofr_sdk.training.sample import damaged_film

    if unknown := set(args.suites) - set(SUITES):
        raise SettingError(f"no suite is called {unknown.pop()}; choose from {', '.join(SUITES)}")
    if args.compare and not ("{in}" in args.compare and "{out}" in args.compare):
        raise SettingError("--compare needs a command with {in} and {out} in it")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        only = args.film and Film(*args.film)
        engines = args.engine or ["dart", "fast"]
        bench = Bench(folder, damaged_film, engines, shlex.split(args.compare), only)
        for suite in args.suites or USUAL:
            for row in _paper() if suite == "paper" else getattr(bench, suite)():
                rows.append({"suite": suite} | row)
                print("  ".join(map(_cell, rows[-1].items())), flush=True)
                if args.json:
                    args.json.write_text(json.dumps(rows, indent=1))


def _paper() -> Iterator[dict[str, Any]]:
    from ofr_sdk.export.timing.speed import time_against_authors

    for model in ("dart", "rtn", "mgfrofr", "mambaofr"):
        speeds = time_against_authors(model)
        yield {"what": model} | asdict(speeds) | {"x authors": speeds.gain}


def _cell(item: tuple[str, Any]) -> str:
    name, value = item
    return value if isinstance(value, str) else f"{name} {value:.{0 if value >= 100 else 2}f}"


def _film(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"([1-9]\d*x){2}[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"expected a form such as 640x480x100, found {text!r}")
    return tuple(map(int, text.split("x")))
