"""Restore every film in a folder tree, on all cores or GPUs, or on a Ray cluster."""

from __future__ import annotations

import argparse
import sys
import time
from collections import Counter
from typing import TYPE_CHECKING

from ofr_sdk.cli import _restoring
from ofr_sdk.jobs.options import FORMATS
from ofr_sdk.lines import one_line

if TYPE_CHECKING:
    from ofr_sdk.batches.batch import Outcome


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", metavar="IN_FOLDER")
    add("outputs", metavar="OUT_FOLDER")
    add("--format", choices=FORMATS, help="default: video gives mkv, and frames keep their kind")
    add("--workers", type=int, metavar="N", help="default: one for each GPU, or else for each core")
    add(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="a Ray cluster; auto finds a running one, and local (the default) starts one",
    )
    add(
        "--split",
        type=int,
        metavar="FRAMES",
        help="share reels between workers, in spans of at least this many frames "
        "(default: 2000 on Ray or several GPUs)",
    )
    _restoring.add_options(parser)


def run(args: argparse.Namespace) -> int:
    from ofr_sdk.batches.batch import restore_folder

    began = time.monotonic()
    outcomes = restore_folder(
        args.sources,
        args.outputs,
        **{name: getattr(args, name) for name in ("format", "workers", "ray", "split")},
        on_outcome=_show,
        **_restoring.restorer_options(args),
        **_restoring.file_options(args),
    )
    counts = Counter(outcome.status for outcome in outcomes)
    frames = sum(outcome.frames for outcome in outcomes)
    print(
        f"{counts['restored']} restored ({frames} frames in {time.monotonic() - began:.0f} s), "
        f"{counts['skipped']} skipped, {counts['failed']} failed, {counts['ignored']} ignored"
    )
    for outcome in outcomes:
        if outcome.error:
            print(one_line(f"failed: {outcome.error}"))
    return int(counts["failed"] > 0)


def _show(outcome: Outcome) -> None:
    detail = {
        "restored": f"{outcome.source} -> {outcome.output}",
        "skipped": f"{outcome.source} is finished{f', {outcome.note}' if outcome.note else ''}",
        "failed": outcome.error,
        "ignored": f"{outcome.source} {outcome.note}",
    }
    print(one_line(f"{outcome.status}: {detail[outcome.status]}"), file=sys.stderr, flush=True)
