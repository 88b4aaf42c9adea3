"""The `ofr` command. Each public module here has `configure(parser)` and `run(args)`.

They import nothing heavy at the top, so that `--help` answers at once.
"""

from __future__ import annotations

import argparse
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from ofr_sdk.errors import OfrError
from ofr_sdk.lines import log_in_lines, one_line

EXTRA_OF = {
    "onnx": "export",
    "onnxscript": "export",
    "ray": "ray",
    "safetensors": "export",
    "tensorboard": "train",
    "timm": "train",
    "torch": "export",
}


def main(argv: Sequence[str] | None = None) -> int:
    # Our matrices are small, and the BLAS threads of NumPy and OpenCV would spin beside our own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return _run(argv)
    except BaseException as error:
        # A library that is interrupted while it loads raises an ImportError of its own.
        cause: BaseException | None = error
        while cause and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__cause__ or cause.__context__
        if not cause:
            raise
        return 130


def _run(argv: Sequence[str] | None) -> int:
    parser = argparse.ArgumentParser(
        prog="ofr", description="Clean scanned film of dust, scratches, flicker and grain."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in (m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith("_")):
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    log_in_lines()
    logging.getLogger("ofr_sdk").setLevel(logging.INFO)
    try:
        return args.run(args) or 0
    except (OfrError, OSError) as error:
        print(one_line(f"ofr: {error}"), file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in EXTRA_OF:
            raise
        extra = "train" if args.command == "train" else EXTRA_OF[error.name]
        print(
            f"ofr: {args.command} needs {error.name}; in the source folder, "
            f"run: pip install '.[{extra}]'",
            file=sys.stderr,
        )
    return 1


def export_main() -> int:
    return main(["export", *sys.argv[1:]])
