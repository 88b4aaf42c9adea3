"""Hairs and stains are removed, and the real things that resemble them are not."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.lingering import blot, curve, line, painted

from ofr_sdk import Engine, Restorer
from ofr_sdk.analysis.lingering import hairs, stains
from ofr_sdk.analysis.pyramid import Pyramid

SIZE, COUNT = (200, 264), 14
BENDS = (15, -10, 25, 20)


def scenes(speed=0.0, shake=0.0, seed=0):
    """Frames of a softly detailed scene, how far it has moved in each, and each one's flow."""
    rng = np.random.default_rng(seed)
    noise = cv2.GaussianBlur(rng.normal(size=(300, 400)).astype(np.float32), (0, 0), 5)
    scene = 0.6 + 0.06 * noise / noise.std()
    moves = np.stack([speed * np.arange(COUNT), rng.normal(0, shake, COUNT)], -1)
    frames = [cv2.getRectSubPix(scene, SIZE[::-1], tuple((200, 150) - move)) for move in moves]
    flows = [np.tile(-step[:, None, None], (50, 66)).astype("f") for step in np.diff(moves, axis=0)]
    return frames, moves, [None, *flows]


def grainy(frames):
    rng = np.random.default_rng(5)
    return [frame + rng.normal(0, 0.012, SIZE).astype(np.float32) for frame in frames]


def window(items, centre):
    return dict(enumerate(items, -centre))


def hairs_in(frames, flows):
    frames = grainy(frames)
    seen = list(map(hairs.sight, map(Pyramid.of, frames), [None, *frames], flows))
    return [hairs.judge(window(seen, centre)) for centre in range(COUNT)]


def drawn(frames, lines, width=2.0):
    """`lines(n)` gives the lines of frame n."""
    covers = [np.max([line(SIZE, one, width) for one in lines(n)], 0) for n in range(COUNT)]
    return [painted(*pair, 0.05) for pair in zip(frames, covers, strict=True)], covers


JITTER = np.random.default_rng(3).normal(0, 2, COUNT)


@pytest.mark.parametrize(
    ("root", "heading", "width", "tremble", "speed"),
    [
        ((90, 0), 80, 2.0, 1, 0),
        ((150, 200), 250, 1.2, 1, 0),
        ((0, 60), -10, 3.0, 1, 2),
        ((264, 120), 170, 1.5, 0.7, 0),
        ((120, 0), 80, 2.0, 0, 2),
    ],
)
def test_a_hair_that_trembles_or_stays_in_a_pan_is_found_whole(
    root, heading, width, tremble, speed
):
    frames, _, flows = scenes(speed)
    hair = lambda n: [curve(root, heading + tremble * JITTER[n], 70, BENDS)]  # noqa: E731
    frames, covers = drawn(frames, hair, width)
    for (found,), cover in zip(hairs_in(frames, flows), covers, strict=True):
        assert found.repair.applied and found.repair.kind == "hair"
        assert cover[found.pixels(SIZE)].sum() > 0.97 * cover.sum()
        assert np.count_nonzero(found.mask) < 7 * cover.sum()


def twig(n):
    stem = curve((90, 0), 80 + JITTER[n], 70, BENDS)
    return [stem, curve(stem[14], 30, 25, [0]), curve(stem[24], 160, 20, [0])]


REAL_LINES = {
    "a still twig": (lambda n, at: [curve((90, 0), 80, 70, BENDS)], {}),
    "a swaying twig": (lambda n, at: [curve((90, 0), 80 + 3 * np.sin(n * 0.7), 70, BENDS)], {}),
    "a branched twig in a gale": (lambda n, at: twig(n), {}),
    "a twig in a pan": (lambda n, at: [curve((90, 0), 80, 70, BENDS) + at], {"speed": 2}),
    "a slow twig in a pan": (lambda n, at: [curve((90, 0), 80, 70, BENDS) + at / 8], {"speed": 2}),
    "a lamp's arm, shaken": (
        lambda n, at: [curve((90, -9), 90, 80, (0, 30, 30, 30)) + at],
        {"shake": 1.5},
    ),
    "a car's aerial": (lambda n, at: [curve((90, 200), 280 + JITTER[n], 70, [0])], {"speed": 2}),
    "a wire": (lambda n, at: [curve((70, 0), 110 + JITTER[n], 130, BENDS)], {}),
    "grass": (
        lambda n, at: [curve((x, 200), 250 + JITTER[n], 60, BENDS) for x in range(40, 220, 30)],
        {},
    ),
    "a line that is drawn anew": (
        lambda n, at: [curve((90 + JITTER[n], 0), 80 + JITTER[-n], 70, BENDS)],
        {},
    ),
}


@pytest.mark.parametrize("name", REAL_LINES)
def test_a_real_line_stays(name):
    lines, motion = REAL_LINES[name]
    frames, moves, flows = scenes(**motion)
    found = hairs_in(drawn(frames, lambda n: lines(n, moves[n]))[0], flows)
    assert not any(finding.repair.applied for frame in found for finding in frame)
    if name == "a still twig":  # it could as well be a hair, so a person should look
        assert all(found)


def stains_in(frames, flows):
    jumps = []
    for frame, flow in zip(grainy(frames), flows, strict=True):
        jumps.append(stains.jump(Pyramid.of(frame), jumps[-1] if jumps else None, flow))
    return {n: found for n in range(COUNT) if (found := stains.starting(window(jumps, n)))}


def ragged(n, centre=(130, 100), radius=13):
    return blot(SIZE, centre, radius, np.random.default_rng(n))


@pytest.mark.parametrize(("length", "level", "speed"), [(2, 0.05, 0), (3, 0.95, 2), (4, 0.3, 1)])
def test_a_stain_is_found_in_each_of_its_frames(length, level, speed):
    frames, _, flows = scenes(speed)
    covers = [ragged(n, (130 + 2 * n, 100)) for n in range(length)]
    frames[5 : 5 + length] = [painted(frames[5 + n], covers[n], level) for n in range(length)]
    found = stains_in(frames, flows)
    assert list(found) == [5]
    for finding, cover in zip(*found[5], covers, strict=True):
        assert finding.repair.applied and cover[finding.pixels(SIZE)].sum() > 0.97 * cover.sum()


def glowing(n):
    return np.maximum(ragged(n), 1.2 * cv2.GaussianBlur(ragged(n), (0, 0), 9)).clip(0, 1)


REAL_BLOTS = {
    "a lamp that blinks once": lambda n: (n in (5, 6, 7)) * ragged(0),
    "a lamp that goes out": lambda n: (n not in (5, 6, 7)) * ragged(n in (0, 9)),
    "a flame that comes again": lambda n: (n in (0, 1, 5, 6)) * ragged(n),
    "a shot": lambda n: (n in (5, 6)) * glowing(n),
    "a limb that pauses": lambda n: ragged(n, (130 + 22 * (min(n - 5, 0) + max(n - 7, 0)), 100)),
    "a mouth that opens": lambda n: ragged(n, radius=14 - 3.5 * abs(n - 6)) * (abs(n - 6) < 4),
    "sparks": lambda n: (
        (n in (5, 6)) * sum(ragged(n + x, (x, 100), 10) for x in range(30, 250, 50))
    ),
}


@pytest.mark.parametrize("name", REAL_BLOTS)
def test_a_real_blot_stays(name):
    frames, _, flows = scenes()
    found = stains_in([painted(f, REAL_BLOTS[name](n), 1) for n, f in enumerate(frames)], flows)
    assert not any(stain[0].repair.applied for begun in found.values() for stain in begun)


def engine(reduced):
    fast = Engine.load("fast")
    traits = replace(fast.manifest.traits, reduced=reduced)
    return replace(fast, manifest=replace(fast.manifest, traits=traits))


def test_the_restorer_removes_both_and_lists_them_unless_its_engine_is_a_stored_one():
    clean, _, _ = scenes(1)
    frames, covers = drawn(clean, lambda n: [curve((90, 0), 80 + JITTER[n], 70, BENDS)])
    for n in 5, 6, 7:
        frames[n], covers[n] = painted(frames[n], ragged(n), 0.05), covers[n] + ragged(n)
    damage = np.array(covers) > 0.5

    def restore(reduced, **settings):
        restorer = Restorer(engine(reduced), threads=1, **settings)
        results = list(restorer.process(grainy(frames), details=True))
        visible = np.abs(np.array([result.frame for result in results]) - clean) > 0.15
        kinds = [{r.kind for r in result.repairs if r.applied} for result in results]
        return visible[damage].mean(), kinds

    left, kinds = restore(True, grain=0)
    assert left < 0.02 and all("hair" in each for each in kinds)
    assert [n for n, each in enumerate(kinds) if "stain" in each] == [5, 6, 7]
    left, kinds = restore(False, grain=0)
    assert left > 0.5 and not any(each & {"hair", "stain"} for each in kinds)
