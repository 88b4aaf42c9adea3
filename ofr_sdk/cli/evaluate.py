"""Score restored films against the clean ones."""

from __future__ import annotations

import argparse
import json
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "films", type=Path, help="a video, a folder of frames, or a folder of either"
    )
    parser.add_argument("truth", type=Path, nargs="?", help="the clean films, under the same names")
    parser.add_argument(
        "--metrics",
        default="psnr,ssim,flicker",
        help="default: %(default)s. With pyiqa installed, also lpips and dists, and niqe, brisque "
        "and clipiqa+, which need no truth",
    )
    parser.add_argument("--engine", help="restore the films with this engine first")
    parser.add_argument("--backend", default="auto", help="for --engine")
    parser.add_argument(
        "--as-published", action="store_true", help="run --engine in its authors' own windows"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(args: argparse.Namespace) -> None:
    from ofr_sdk.errors import SettingError
    from ofr_sdk.training.evaluation.evaluate import evaluate, mean

    restorer = None
    if args.engine:
        from ofr_sdk.restorer import Restorer

        restorer = Restorer(args.engine, backend=args.backend, as_published=args.as_published)
    elif args.as_published:
        raise SettingError("--as-published needs --engine")
    metrics = [name.strip().lower() for name in args.metrics.split(",")]
    rows: list[tuple[str, dict[str, float]]] = []
    for name, scores in evaluate(args.films, args.truth, metrics, restorer):
        if not args.json:
            if not rows:
                print(*(f"{metric:>9}" for metric in scores), " clip")
            _print(name, scores)
        rows.append((name, scores))
    overall = mean([scores for _, scores in rows])
    if args.json:
        clips = [{"name": name} | scores for name, scores in rows]
        print(json.dumps({"clips": clips, "mean": overall}, indent=2))
    else:
        _print("(mean)", overall)


def _print(name: str, scores: dict[str, float]) -> None:
    print(*(f"{value:9.4f}" for value in scores.values()), "", name, flush=True)
