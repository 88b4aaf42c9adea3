"""Remake the shipped engines from their checkpoints: python -m ofr_sdk.export.shipped [NAME ...]

Each NAME.safetensors becomes NAME.ofr, which a CPU runs, and NAME.fp16.ofr, which a GPU runs.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from ofr_sdk.engine.file import SHIPPED, shipped_names
from ofr_sdk.export.exporter import export_forms
from ofr_sdk.export.sources import choose


def remake(name: str, folder: Path = SHIPPED) -> list[Path]:
    """Write both forms of one engine, once both have been compared with torch."""
    source = choose(checkpoint=SHIPPED / f"{name}.safetensors")
    engines = export_forms(source.network, (False, True), source.licence, source.provenance)
    paths = [folder / f"{name}.ofr", folder / f"{name}.fp16.ofr"]
    for engine, path in zip(engines, paths, strict=True):
        engine.save(path)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ofr_sdk.export.shipped")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every shipped engine")
    for name in parser.parse_args().names or shipped_names():
        print(*remake(name), sep="\n")


if __name__ == "__main__":
    main()
