"""Measure `stabilise` beside ffmpeg's vid.stab: `python -m support.compare_steadying`, in tests/.

Both get the same 8-bit frames. What each leaves is read from its output pixels alone, by aligning
each frame's scenery with a render of the true camera path.
"""

import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from support import films, weave

from ofr_sdk import Restorer

FRAMES, SIZE, SUBJECT = 72, (360, 480), 0.25


def vid_stab(frames):
    """At its best accuracy, with its default smoothing and no zoom."""
    with tempfile.TemporaryDirectory() as folder:
        films.save(Path(folder, "in.mkv"), frames)
        for filters in (
            "vidstabdetect=accuracy=15:stepsize=1:result=t.trf",
            "vidstabtransform=input=t.trf:optzoom=0:interpol=bicubic",
        ):
            command = f"ffmpeg -v error -y -i in.mkv -vf {filters} -c:v ffv1 out.mkv"
            subprocess.run(command.split(), cwd=folder, check=True)
        return films.load(Path(folder, "out.mkv"))


def errors(frames, scenery, with_subject):
    """(T, 2): how far each frame's scenery is from where the camera put it."""
    found, criteria = [], (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)
    for frame, truth, covered in zip(frames, scenery, with_subject, strict=True):
        hidden = np.pad(np.abs(covered - truth)[1:-1, 1:-1] > 0.002, 1, constant_values=True)
        clear = 1 - cv2.dilate(np.uint8(hidden | (frame > 235)), np.ones((21, 21), np.uint8))
        pose = np.eye(2, 3, dtype=np.float32)
        for blur in (15, 5):
            arguments = pose, cv2.MOTION_EUCLIDEAN, criteria, clear, blur
            pose = cv2.findTransformECC(truth, np.float32(frame / 255), *arguments)[1]
        middle = np.array([*SIZE[::-1], 2]) / 2
        found.append(pose @ middle - middle[:2])
    return np.array(found)


def main():
    print("path   | jitter and bend, in pixels RMS: the source | vid.stab | ours")
    for seed, path in enumerate(weave.PATHS):
        poses = weave.weave(FRAMES, memory=0.1, amount=1.7, seed=seed)
        frames = np.uint8(255 * weave.filmed(poses, path, SIZE, SUBJECT) + 0.5)
        truths = [weave.filmed(0 * poses, path, SIZE, s, damaged=False) for s in (0, SUBJECT)]
        ours = Restorer(**films.OFF, stabilise=1, threads=1).process(frames)
        figures = [weave.jitter_and_bend(poses[:, :2])] + [
            weave.jitter_and_bend(errors(result, *truths)) for result in (vid_stab(frames), ours)
        ]
        print(f"{path:6}", *(f"| {jitter:.3f} {bend:.2f}" for jitter, bend in figures), flush=True)


if __name__ == "__main__":
    main()
