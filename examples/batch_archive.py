"""Restore a collection, and list its films with the most repaired first, for review.

python batch_archive.py scans/ restored/
"""

import argparse
import csv
import json
import sys
from pathlib import Path
from statistics import fmean

from ofr_sdk import restore_folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("restored", type=Path)
    parser.add_argument("--ray", metavar="ADDRESS")
    args = parser.parse_args()

    # A preservation master keeps its grain.
    outcomes = restore_folder(
        args.scans,
        args.restored,
        grain=0,
        report=True,
        ray=args.ray,
        on_outcome=lambda outcome: print(outcome.status, outcome.error or outcome.source),
    )

    rows = []
    for outcome in outcomes:
        if outcome.status in ("restored", "skipped"):
            record = json.loads(Path(f"{outcome.output}.ofr.json").read_bytes())
            area = fmean(frame["repaired_area"] for frame in record["frames"])
            rows.append((round(area, 5), outcome.output, record["output"]["sha256"]))
    args.restored.mkdir(parents=True, exist_ok=True)
    with (args.restored / "review.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["repaired_area", "output", "sha256"])
        table.writerows(sorted(rows, reverse=True))
    return any(outcome.status == "failed" for outcome in outcomes)


if __name__ == "__main__":  # workers import this file, and must not start batches of their own
    sys.exit(main())
