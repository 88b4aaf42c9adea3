"""Fine-tune the default model on your own clean footage, export it, and restore a film with it.

    python train_export_restore.py clean/ scan.mkv work/ --steps 2000

It needs the `train` extra. Run it again to resume the training.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from ofr_sdk import Restorer


def ofr(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "ofr_sdk", *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clean", type=Path, help="undamaged footage; damage is simulated on it")
    parser.add_argument("film", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--set", nargs="+", default=[], help="other settings of the recipe")
    args = parser.parse_args()
    run, engine = args.work / "run", args.work / "tuned.ofr"

    # Rates well below the recipe's, so that what the model knows is kept.
    settings = [f"steps={args.steps}", "optimiser.muon_rate=1e-3", "optimiser.rate=2e-4", *args.set]
    ofr("train", "dart", "--from", "dart", "--data", args.clean, "-o", run, "--set", *settings)
    ofr("export", "--checkpoint", run / "model.safetensors", "-o", engine)
    record = Restorer(engine).restore_file(args.film, args.work / "restored.mkv", report=True)
    print(f"restored {len(record['frames'])} frames with engine {record['engine']['sha256']}")


if __name__ == "__main__":
    main()
