"""Restore frames as a scanner delivers them, with `push` and `flush`.

    scanner | python live_frames.py 2048 1556 | viewer

Frames come in on stdin and leave on stdout as raw 16-bit grey (FFmpeg's gray16le).
"""

import argparse
import sys

import numpy as np

from ofr_sdk import Restored, Restorer


def deliver(frames: list[Restored]) -> None:
    for restored in frames:
        if restored.cut:
            print(f"new shot at frame {restored.index}", file=sys.stderr)
        sys.stdout.buffer.write(restored.frame.tobytes())
    sys.stdout.buffer.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("width", type=int)
    parser.add_argument("height", type=int)
    args = parser.parse_args()

    restorer = Restorer()
    frame = np.empty((args.height, args.width), "<u2")  # `push` copies, so one buffer serves
    while (size := sys.stdin.buffer.readinto(frame.data)) == frame.nbytes:
        deliver(restorer.push(frame, details=True))  # often none, and then a block of them
    deliver(restorer.flush(details=True))
    if size:
        sys.exit(f"the last frame has only {size} of {frame.nbytes} bytes")


if __name__ == "__main__":
    main()
