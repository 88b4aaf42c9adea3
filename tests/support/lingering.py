"""Hairs, stains and the real things that resemble them, drawn on float lumas."""

import cv2
import numpy as np


def painted(luma, cover, level):
    """The luma with something of this level laid over it."""
    return (luma + cover * (level - luma)).astype(np.float32)


def line(size, points, width):
    """How much of each pixel a soft line covers."""
    large = np.zeros((2 * size[0], 2 * size[1]), np.uint8)
    corners = np.round((np.asarray(points) * 2 + 0.5) * 16).astype(np.int32)
    cv2.polylines(large, [corners], False, 255, max(1, round(2 * width)), cv2.LINE_AA, 4)
    return cv2.resize(large, size[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)


def curve(root, heading, length, turns):
    """Points along a line that leaves its root at a heading, and bends by each turn in its time."""
    bends = np.interp(np.linspace(0, len(turns), 40), range(len(turns) + 1), np.cumsum([0, *turns]))
    steps = np.exp(1j * np.radians(heading + bends)) * length / 40
    points = complex(*root) + np.concatenate([[0], steps.cumsum()])
    return np.stack([points.real, points.imag], -1)


def blot(size, centre, radius, rng):
    """How much of each pixel a ragged blot covers."""
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    reach = radius * rng.uniform(0.55, 1.35, len(angles))
    corners = np.stack([np.cos(angles), np.sin(angles)], -1) * reach[:, None] + centre
    cover = cv2.fillPoly(np.zeros(size, np.float32), [np.round(corners).astype(np.int32)], 1)
    return cv2.GaussianBlur(cover, (0, 0), 0.8)
