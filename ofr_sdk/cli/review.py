"""Check, correct and approve a restoration, in a browser."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ofr_sdk.errors import SettingError

if TYPE_CHECKING:
    from ofr_sdk.review.session import Session


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUTPUT", type=Path, help="what ofr restore or ofr batch wrote")
    add("--source", type=Path, help="where the source now is, if it has moved")
    add(
        "--decisions",
        type=Path,
        metavar="FILE",
        help="the file to keep them in (default: the job's own, or OUTPUT.ofr-decisions.json)",
    )
    add("--port", type=_port, default=0, metavar="N", help="default: any that is free")
    add("--no-browser", action="store_true", help="only print the page's address")
    add("--report", type=Path, metavar="FILE", help="write the HTML report, and serve nothing")


def run(args: argparse.Namespace) -> None:
    if args.report and args.report.suffix.lower() not in (".html", ".htm"):  # it may be a film
        raise SettingError(f"{args.report}: a report's name must end in .html")
    with closing(_opened(args)) as session:
        decisions = session.decisions()  # a mistake in the file is best told now
        if args.report:
            from ofr_sdk.evidence.report import write_report

            write_report(args.report, session.film, decisions)
            return
        from ofr_sdk.tuning import own_the_process

        own_the_process()
        session.read_ahead()  # while the server is imported
        from ofr_sdk.review.server import Server

        server = Server(session, args.port)
        print(server.address, flush=True)
        print(f"Decisions are saved in {session.ledger.path}. Ctrl+C ends.", file=sys.stderr)
        server.run(browser=_has_screen() and not args.no_browser)


def _opened(args: argparse.Namespace) -> Session:
    # A long reel's record is a million objects, which the collector would go over again and again.
    gc.disable()
    try:
        from ofr_sdk.review.session import Session

        return Session(args.output, args.source, args.decisions)
    finally:
        gc.enable()


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a number up to 65535, found {text!r}")
    return int(text)
