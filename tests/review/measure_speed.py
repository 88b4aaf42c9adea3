"""Times the review page on a long 2K DPX reel: `python tests/review/measure_speed.py FOLDER`.

The reel is a few real frames, linked under 100,000 names, with a record and repairs to match. It
needs 1 GB in FOLDER, and Chromium. Further arguments go to Chromium: with no GPU, give
`--disable-gpu`, or it emulates one.
"""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import films
from support.ffmpeg import ffmpeg
from support.reviews import serving

from ofr_sdk.jobs import record, repairs

FRAMES, SHOT, REPAIRS_A_FRAME, REAL_FRAMES, STEPS = 100_000, 100, 300, 8, 15
STEP = """async () => {
    const began = performance.now();
    await new Promise((painted) => {
        const canvas = document.querySelector("#stage canvas");
        new MutationObserver(painted).observe(canvas, { attributeFilter: ["data-frame"] });
        document.querySelector("#forward").click();
    });
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""


def make_reel(folder):
    (folder / "scan").mkdir(parents=True)
    picture = ["-f", "lavfi", "-i", "testsrc2=s=2048x1556,noise=alls=20:allf=t"]
    ffmpeg(
        *picture, "-frames:v", str(REAL_FRAMES), "-pix_fmt", "gbrp10le", folder / "scan/%07d.dpx"
    )
    made = films.copier().restore_file(folder / "scan", folder / "out")
    names = [f"{index + 1:07}.dpx" for index in range(FRAMES)]
    for side in "scan", "out":
        for index in range(REAL_FRAMES, FRAMES):
            os.link(folder / side / names[index % REAL_FRAMES], folder / side / names[index])
    rng = np.random.default_rng(0)
    made["frames"] = [
        made["frames"][0]
        | {"index": index, "stamp": index, "time": round(index / 24, 6), "file": name}
        | {"repaired_area": round(rng.random() / 100, 7), "repairs": REPAIRS_A_FRAME}
        for index, name in enumerate(names)
    ]
    made["cuts"] = list(range(SHOT, FRAMES, SHOT))
    made["source"]["files"] = made["output"]["files"] = FRAMES
    made["sidecars"][".ofr.npy"] = {"sha256": ""}
    record.write(folder / "out.ofr.json", made)

    def shot_of_repairs(first):
        table = np.zeros(SHOT * REPAIRS_A_FRAME, repairs.ROW)
        table["frame"] = np.repeat(range(first, first + SHOT), REPAIRS_A_FRAME)
        table["box"] = rng.integers((0, 0, 3, 3), (2000, 1500, 30, 30), (len(table), 4))
        table["doubt"], table["applied"] = rng.random(len(table)) ** 8, True
        return table

    repairs.save(folder / "out.ofr.npy", map(shot_of_repairs, range(0, FRAMES, SHOT)))


def processor_seconds():
    """Used so far by the server, and by the browser."""
    used = np.zeros(2)
    for process in psutil.Process().children(recursive=True):
        if process.name() != "node":  # which only drives the browser
            used[int("ofr_sdk" not in process.cmdline())] += sum(process.cpu_times()[:2])
    return used


def spent(since, count=1):
    server, browser = 1000 * (processor_seconds() - since) / count
    return f"CPU {server:.0f} ms in the server and {browser:.0f} ms in the browser"


def measure(folder, page):
    def tell(name, selector):
        page.wait_for_selector(selector)
        print(f"{name}: {time.perf_counter() - began:.2f} s; {spent(used)}")

    began, used = time.perf_counter(), processor_seconds()
    with serving(folder / "out") as (address, _):
        tell("The server listens", "html")
        page.goto(address)
        tell("The page shows the reel", "#repairs")
        tell("The first repair's crops", "#repair:visible #crops:not(.waiting)")
        page.keyboard.press("2")
        for zoom in "fitted", "one to one":
            page.wait_for_timeout(1000)
            for pace, pause in ("with no pause", 0), ("twice a second", 500):
                used, times = processor_seconds(), []
                for _ in range(STEPS):
                    page.wait_for_timeout(pause)
                    times.append(page.evaluate(STEP))
                print(
                    f"A step, {zoom}, {pace}: median {np.median(times):.0f} ms, "
                    f"worst {max(times):.0f} ms; {spent(used, STEPS)}"
                )
            page.keyboard.press("f")


if __name__ == "__main__":
    place = Path(sys.argv[1])
    if not (place / "out.ofr.npy").exists():
        make_reel(place)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=sys.argv[2:]
        )
        tab = chromium.new_page(viewport={"width": 1440, "height": 900})
        tab.wait_for_timeout(5000)  # the browser's own start is not counted
        measure(place, tab)
