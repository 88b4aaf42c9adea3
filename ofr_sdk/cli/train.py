"""Train or fine-tune a model from a recipe. Run it again to resume."""

from __future__ import annotations

import argparse
from dataclasses import fields
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    def path(*names: str, kind: str = "FOLDER", help: str, dest: str | None = None) -> None:
        parser.add_argument(*names, type=Path, metavar=kind, help=help, dest=dest)

    parser.add_argument(
        "recipe",
        help="a TOML file, or a shipped name such as dart, mgfrofr-paper or anchor-correct",
    )
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="clean videos, folders of frames and photographs",
    )
    path("-o", "--output", help="the run's folder (default: runs/RECIPE)")
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="change settings of the recipe, as in steps=2000 loss.ratr=0",
    )
    path("--damaged", help="the same clips with real damage, instead of simulated")
    path("--validation", help="clean clips that are only scored")
    path("--validation-damaged", help="their damaged partners")
    path("--shapes", help="PNG masks of real damage, white on black")
    path("--textures", help="scanned damage for the authors' damage models, dark on white")
    path(
        "--from", kind="FILE", dest="start", help="a checkpoint, or shipped weights, to start from"
    )
    path("--flow-checkpoint", kind="FILE", help="RAFT for the paper size: raft-sintel.pth")
    parser.add_argument(
        "--fusion", choices=["average", "max"], help="of an authors' MgfrOFR file in --from"
    )
    path("--vgg-weights", kind="FILE", help="for the perceptual loss, instead of downloading them")
    parser.add_argument(
        "--accept-changes", action="store_true", help="resume although settings or data differ"
    )
    path("--pack", help="do not train: write a small copy of --data here, which needs no PyAV")
    parser.add_argument("--pack-mib", type=float, default=40, help="its size (default: 40)")


def run(args: argparse.Namespace) -> None:
    from ofr_sdk.errors import SettingError
    from ofr_sdk.training.data.inputs import Inputs
    from ofr_sdk.training.recipes.recipe import load_recipe

    recipe = load_recipe(args.recipe, args.set)
    if args.pack:
        from ofr_sdk.training.data.pack import pack

        if args.damaged:
            raise SettingError("--pack takes clean footage only: it would blur real damage")
        clips, stills = pack(args.data, args.pack, recipe.data.short_side, args.pack_mib)
        print(f"{args.pack}: {clips} clips and {stills} photographs")
        return
    from ofr_sdk.training.loop.train import train

    inputs = Inputs(**{field.name: getattr(args, field.name) for field in fields(Inputs)})
    folder = args.output or Path("runs") / Path(args.recipe).stem
    train(recipe, inputs, folder, args.accept_changes)
