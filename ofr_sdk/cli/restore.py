"""Restore a video file or an image sequence."""

from __future__ import annotations

import argparse

from ofr_sdk.cli import _restoring
from ofr_sdk.cli._progress import Progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a video file, a folder of frames, or -")
    parser.add_argument(
        "output",
        metavar="OUT",
        help=".mkv (lossless FFV1), .mov (ProRes), .mp4 (H.264), a folder for frames, "
        "a pattern such as out/reel_%%07d.dpx, or - for a pipe (Y4M or NUT)",
    )
    parser.add_argument("--device", type=int, default=0, metavar="N", help="which GPU (default: 0)")
    _restoring.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from ofr_sdk.restorer import Restorer
    from ofr_sdk.tuning import own_the_process, return_large_frames, share_one_arena

    own_the_process()
    share_one_arena()
    restorer = Restorer(device=args.device, **_restoring.restorer_options(args))
    if not restorer.copies and restorer.runner.name == "cpu":
        return_large_frames()
    options = _restoring.file_options(args)
    with Progress() as progress:
        restorer.restore_file(args.source, args.output, progress=progress, **options)
