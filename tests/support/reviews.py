"""A small restored film to review, and driving the review page."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from support import films

SHOT, SHOTS, SIZE = 10, 4, (72, 96)
HAIR_SHOT = slice(SHOT, 2 * SHOT)
HAIR = np.s_[:30, 50:52]
"""A hair in the gate, which stands still through the second shot while the picture pans."""


def scan():
    """The frames with the hair, and without it."""
    hairless = np.stack(films.reel([SHOT] * SHOTS, SIZE))
    frames = hairless.copy()
    frames[HAIR_SHOT, *HAIR] = 15
    return frames, hairless


@contextmanager
def serving(output, *options):
    """Runs `ofr review`. Yields the page's address and the process."""
    command = [sys.executable, "-m", "ofr_sdk", "review", output, "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.send_signal(signal.SIGINT)


def on_screen(page, x, y):
    """Where the viewer shows a place in the frame."""
    return page.evaluate(
        """async (place) => {
            const [x, y] = (await import("./static/camera.js")).toScreen(place);
            const { left, top } = document.querySelector("#stage canvas").getBoundingClientRect();
            return [left + x, top + y];
        }""",
        [x, y],
    )


def shown_level(page, x, y):
    """The grey level that the viewer has painted in the middle of one of the frame's pixels."""
    return page.evaluate(
        """async (place) => {
            const [x, y] = (await import("./static/camera.js")).toScreen(place);
            await (await import("./static/viewer.js")).show();
            const context = document.querySelector("#stage canvas").getContext("2d");
            return context.getImageData(x, y, 1, 1).data[1];
        }""",
        [x + 0.5, y + 0.5],
    )
