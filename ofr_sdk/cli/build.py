"""Build an engine's TensorRT plans for one frame size, ahead of the first film."""

from __future__ import annotations

import argparse
import re


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", help="a .ofr file or a shipped name")
    parser.add_argument(
        "--backend",
        required=True,
        choices=["tensorrt", "tensorrt-rtx"],
        help="tensorrt needs the GPU that the plans will run on; tensorrt-rtx needs none",
    )
    parser.add_argument("--size", required=True, type=frame_size, metavar="WxH")
    parser.add_argument("--device", type=int, default=0, help="the GPU's index (default: 0)")
    parser.add_argument(
        "--cache-dir",
        metavar="FOLDER",
        help="where plans are kept (default: $OFR_CACHE_DIR, or ~/.cache/ofr-sdk)",
    )


def frame_size(text: str) -> tuple[int, int]:
    """Height and width, from WxH."""
    match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected a size such as 2048x1556, found {text!r}")
    return int(match[2]), int(match[1])


def run(args: argparse.Namespace) -> None:
    from ofr_sdk.backends.cache import PlanCache
    from ofr_sdk.backends.sizes import stage_sizes
    from ofr_sdk.backends.tensorrt.plans import Plans, build_target
    from ofr_sdk.engine import Engine
    from ofr_sdk.pictures.samples import check_size

    check_size(*args.size)
    engine = Engine.load(args.engine).for_gpu()
    gpu = build_target(args.backend, args.device)
    plans = Plans(engine, args.backend, gpu, PlanCache(args.cache_dir, required=True))
    for size in stage_sizes(engine.manifest.traits, args.size):
        for part in (part for each in plans.divisions(size).values() for part in each.parts):
            plans.get(part)
            print(plans.path(part))
