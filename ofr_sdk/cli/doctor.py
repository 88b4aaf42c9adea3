"""Report the driver, the libraries and which back ends work, and say what to install."""

from __future__ import annotations

import argparse

from ofr_sdk.cli.build import frame_size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--engine", help="a .ofr file or a shipped name (default: the default one)")
    parser.add_argument("--device", type=int, default=0, help="the GPU's index (default: 0)")
    parser.add_argument(
        "--size",
        type=frame_size,
        default="320x240",
        metavar="WxH",
        help="the frame size for the self-check (default: 320x240)",
    )


def run(args: argparse.Namespace) -> int:
    """Fails only if a back end loads and then does not work. Having no GPU is no fault."""
    from ofr_sdk.backends import diagnosis
    from ofr_sdk.engine import Engine
    from ofr_sdk.pictures.samples import check_size

    check_size(*args.size)
    engine = Engine.load(args.engine)
    print(f"Driver and GPU\n  {diagnosis.describe_gpu(args.device)}\nLibraries")
    for name, state in diagnosis.libraries().items():
        print(f"  {name:<14}{state}")
    print(f"Back ends, with the engine {engine.name}")
    findings = []
    for finding in diagnosis.examine(engine, args.device, args.size):
        print(f"  {finding.backend:<14}{finding.report}", flush=True)
        findings.append(finding)
    working = [finding.backend for finding in findings if finding.works]
    print(f"auto chooses: {working[0] if working else 'nothing'}")
    return int(not working or any(finding.loads and not finding.works for finding in findings))
