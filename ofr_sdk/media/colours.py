"""The three ways of saying what colours mean: ICC profiles, chromaticities and video tags."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import product

import av
import numpy as np

from ofr_sdk.media.frames import interleaved, separated, views_of
from ofr_sdk.media.reel import Colour, Reel
from ofr_sdk.pictures.samples import GAMMA
from ofr_sdk.pictures.video import BT709, UNSPECIFIED

SRGB_CURVE = 13
_D65 = 0.3127, 0.3290
_P3 = 0.680, 0.320, 0.265, 0.690, 0.150, 0.060
# By their numbers in ITU-T H.273.
_PRIMARIES = {
    BT709: (0.640, 0.330, 0.300, 0.600, 0.150, 0.060, *_D65),
    5: (0.640, 0.330, 0.290, 0.600, 0.150, 0.060, *_D65),
    6: (0.630, 0.340, 0.310, 0.595, 0.155, 0.070, *_D65),
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *_D65),
    11: (*_P3, 0.314, 0.351),
    12: (*_P3, *_D65),
}
_SAME_CHROMATICITY = 0.002
_SAME_COLOUR = 2  # in 8-bit steps
_SAMPLE_COLOURS = np.array([list(product((20, 128, 230), repeat=3))], np.uint8)


def tagged(colour: Colour, profile: bytes | None, xy: tuple[float, ...] | None) -> Colour:
    """`colour`, with the video tags that say the same as a profile or chromaticities, if any do."""
    if profile:
        shown = _in_srgb(_SAMPLE_COLOURS, profile)
        if shown is not None and np.abs(shown - _SAMPLE_COLOURS.astype(int)).max() <= _SAME_COLOUR:
            return replace(colour, color_primaries=BT709, color_trc=SRGB_CURVE)
    elif xy:
        for number, known in _PRIMARIES.items():
            if np.allclose(xy, known, rtol=0, atol=_SAME_CHROMATICITY):
                return replace(colour, color_primaries=number)
    return colour


def chromaticities_of(reel: Reel) -> tuple[float, ...] | None:
    return reel.chromaticities or _PRIMARIES.get(reel.colour.color_primaries)


def untaggable_profile(reel: Reel) -> bytes | None:
    """A profile for colours that no video tags describe, and that players would show wrongly."""
    if reel.colour.color_primaries != UNSPECIFIED or reel.layout.family == "grey":
        return None
    profile = reel.profile or (reel.chromaticities and _profile_of(reel.chromaticities))
    return profile if profile and _in_srgb(_SAMPLE_COLOURS, profile) is not None else None


def convert_to_srgb(frame: av.VideoFrame, profile: bytes) -> None:
    """Convert an RGB frame of 16 bits, in place."""
    planes = views_of(frame)[:3]
    shown = _in_srgb(interleaved(planes), profile)
    assert shown is not None, "untaggable_profile has tried it"
    for plane, converted in zip(planes, separated(shown), strict=True):
        plane[...] = converted


def _in_srgb(pixels: np.ndarray, profile: bytes) -> np.ndarray | None:
    """None if the profile is not one for RGB."""
    import imagecodecs

    try:
        return imagecodecs.cms_transform(
            pixels, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
        )
    except (imagecodecs.CmsError, ValueError):
        return None


@lru_cache(maxsize=4)
def _profile_of(xy: tuple[float, ...]) -> bytes | None:
    import imagecodecs

    try:
        return imagecodecs.cms_profile("rgb", whitepoint=xy[6:], primaries=xy[:6], gamma=GAMMA)
    except (imagecodecs.CmsError, ValueError):
        return None
