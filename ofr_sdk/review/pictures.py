"""The viewer's pictures of a frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ofr_sdk.errors import SettingError
from ofr_sdk.evidence import viewing
from ofr_sdk.evidence.ranking import Box
from ofr_sdk.review.session import Session


@dataclass(frozen=True)
class Look:
    """How a picture is wanted."""

    part: Box | None = None
    """By default, the whole frame."""
    shrink: int = 1
    log: bool = False
    preview: bool = False
    """Whether it is to be as the decisions will make it, and not as it is in the output."""

    def cut(self, picture: np.ndarray) -> np.ndarray:
        x, y, width, height = self.part or (0, 0, *picture.shape[1::-1])
        part = picture[y : y + height, x : x + width]
        if part.shape[:2] != (height, width) or not part.size:
            raise SettingError(f"{self.part} is not a part of the frame")
        return part


def picture_of(session: Session, frame: int, view: str, look: Look) -> np.ndarray:
    """The frame's "before", "after", "difference" or "mask"."""
    film, preview = session.film, look.preview

    def shown(picture: np.ndarray, graded: bool = False) -> np.ndarray:
        small = viewing.shrunk(look.cut(picture), look.shrink)
        return viewing.toned(small, look.log and not graded)

    if view == "before":
        return shown(film.before(frame))
    if view == "mask":
        before = film.before(frame)
        mask = (
            viewing.changed_pixels(before, session.preview(frame)) if preview else film.mask(frame)
        )
        marked = viewing.tinted(viewing.toned(look.cut(before), look.log), look.cut(mask))
        return viewing.shrunk(marked, look.shrink)
    after = session.preview(frame) if preview else film.after(frame)
    graded = film.is_graded and not preview
    if view == "after":
        return shown(after, graded)
    after = after if preview else film.unsteadied(frame, after)
    return viewing.difference(shown(film.before(frame)), shown(after, graded))
