"""Turn shipped weights, or a checkpoint of yours or the authors', into an engine."""

from __future__ import annotations

import argparse
from pathlib import Path

from ofr_sdk.errors import SettingError

# The options that set a paper-size network's field of the same name.
PAPER_SETTINGS = ("flow_iterations", "flow_scale", "tile", "recalibrate")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        choices=["mgfrofr", "dart", "fast", "mambaofr", "rtn"],
        help="alone, exports the model's shipped weights, which are compact",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="its architecture is detected"
    )
    source.add_argument(
        "--download",
        action="store_true",
        help="export the paper-size DART that its authors publish (52 MB, MIT licence)",
    )
    parser.add_argument(
        "--flow-checkpoint",
        type=Path,
        metavar="FILE",
        help="raft-sintel.pth or a DART file, for MgfrOFR's checkpoints, which hold no RAFT",
    )
    parser.add_argument(
        "--fusion",
        choices=["average", "max"],
        help="the token fusion that an MgfrOFR checkpoint was trained with; it does not record it",
    )
    parser.add_argument(
        "--no-mgfe",
        dest="recalibrate",
        action="store_const",
        const=False,
        help="for an MgfrOFR checkpoint trained with use_mgfe off",
    )
    parser.add_argument(
        "--anchor",
        choices=["none", "correct", "guide"],
        help="add ANCHOR as the last stage (default: none, or that of --anchor-checkpoint)",
    )
    parser.add_argument("--anchor-checkpoint", type=Path, metavar="FILE")
    parser.add_argument("--fp16", action="store_true", help="mixed precision, for GPUs")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.ofr", help="default: MODEL.ofr, here"
    )
    group = parser.add_argument_group("approximations that fit paper-size models to large frames")
    group.add_argument(
        "--flow-iterations", type=int, metavar="N", help="RAFT's iterations (default: 24)"
    )
    group.add_argument(
        "--flow-scale",
        type=int,
        choices=[1, 2, 4],
        help="estimate flow on frames this many times smaller",
    )
    group.add_argument(
        "--tile", type=int, metavar="PIXELS", help="run as overlapping tiles of at most this side"
    )


def run(args: argparse.Namespace) -> None:
    if args.output:
        _check_output(args.output)

    from ofr_sdk.export.exporter import export
    from ofr_sdk.export.sources import choose

    settings = {name: vars(args)[name] for name in PAPER_SETTINGS if vars(args)[name] is not None}
    source = choose(
        args.model,
        args.checkpoint,
        download=args.download,
        flow_checkpoint=args.flow_checkpoint,
        fusion=args.fusion,
        anchor=args.anchor,
        anchor_checkpoint=args.anchor_checkpoint,
        settings=settings,
    )
    output = args.output or Path(f"{source.network.model}.ofr")
    engine = export(source.network, args.fp16, source.licence, source.provenance)
    engine.save(output)
    manifest = engine.manifest
    size = "paper-size" if manifest.size == "paper" else manifest.size
    print(f"{output}: {size} {manifest.model}, {manifest.precision}")


def _check_output(path: Path) -> None:
    if not path.parent.is_dir():
        raise SettingError(f"{path}: there is no folder {path.parent}")
    if path.is_dir() or (path.exists() and path.suffix != ".ofr"):
        raise SettingError(f"{path} exists and is not an engine; name a file that ends in .ofr")
