"""An ingest service: restore each file or folder of frames that arrives in an inbox.

    python watch_folder.py inbox/ restored/

It may be stopped at any time. On its next start it resumes the film that it was working on.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

from ofr_sdk import OfrError, Restorer


def state(path: Path) -> list[tuple[str, int, int]] | None:
    """Something that changes while a copy is in progress."""
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    except OSError:  # renamed or removed just now
        return None


def has_grown(source: Path, output: Path) -> bool:
    """A folder of frames states no length, so one whose copy had stalled passes for whole."""
    record = Path(f"{output}.ofr.json")
    if not (source.is_dir() and record.exists()):
        return False
    kinds = Counter(file.suffix.lower() for file in source.glob("[!.]*"))
    return max(kinds.values(), default=0) > json.loads(record.read_bytes())["source"]["files"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inbox", type=Path)
    parser.add_argument("restored", type=Path)
    parser.add_argument("--settle", type=float, default=30, help="seconds without change")
    args = parser.parse_args()
    if args.restored.resolve().is_relative_to(args.inbox.resolve()):
        parser.error("the outputs must lie outside the inbox")

    restorer = Restorer()  # the engine loads once
    before: dict[Path, object] = {}
    handled: dict[Path, object] = {}
    while True:
        now: dict[Path, object] = {path: state(path) for path in sorted(args.inbox.glob("[!.]*"))}
        for source, seen in now.items():
            output = args.restored / f"{source.name}.mkv"
            # A film that failed, perhaps because its copy had stalled, is tried when it changes.
            if seen != before.get(source) or seen == handled.get(source):
                continue
            handled[source] = seen
            try:
                if output.exists() and not has_grown(source, output):
                    continue
                record = restorer.restore_file(source, output, overwrite=True)
            except (OfrError, OSError) as error:
                print("failed", error, flush=True)
            else:
                print("restored", output, len(record["frames"]), "frames", flush=True)
        before = now
        time.sleep(args.settle)


if __name__ == "__main__":
    main()
