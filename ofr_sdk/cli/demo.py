"""Make a damaged clip, restore it with and without its grain, and write a picture of all three."""

from __future__ import annotations

import argparse
from pathlib import Path

from ofr_sdk.errors import MediaError

FRAMES, SIZE = 24, (360, 480)
FILMS = "damaged.mkv", "restored.mkv", "without-grain.mkv"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default="ofr-demo", help="default: ofr-demo"
    )
    parser.add_argument("--engine", help="a .ofr file or a shipped name")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier demo")


def run(args: argparse.Namespace) -> None:
    import av
    import cv2
    import numpy as np

    from ofr_sdk.bench.films import write_film
    from ofr_sdk.restorer import Restorer
    from ofr_sdk.training.sample import damaged_film

    paths = [args.folder / name for name in (*FILMS, "before-after.png")]
    if not args.overwrite and (taken := [path for path in paths if path.exists()]):
        raise MediaError(f"{taken[0]} exists; pass --overwrite, or name another folder")
    restorers = Restorer(args.engine), Restorer(args.engine, grain=1)
    args.folder.mkdir(parents=True, exist_ok=True)
    write_film(paths[0], damaged_film(FRAMES, SIZE))
    for restorer, path in zip(restorers, paths[1:3], strict=True):
        restorer.restore_file(paths[0], path, overwrite=True)
    films = []
    for path in paths[:3]:
        with av.open(str(path.absolute())) as container:
            films.append([frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)])
    # The frame shown is the one with the median change.
    frames = sorted(zip(*films, strict=True), key=lambda views: cv2.norm(views[0], views[1]))
    paths[3].write_bytes(cv2.imencode(".png", np.hstack(frames[FRAMES // 2]))[1].tobytes())
    print(*paths, sep="\n")
