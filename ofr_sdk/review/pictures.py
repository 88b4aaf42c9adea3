"""The viewer's pictures of a frame."""

from __future__ import annotations

import numpy as np

from ofr_sdk.evidence import viewing
from ofr_sdk.review.session import Session


def picture_of(
    session: Session, frame: int, view: str, shrink: int, log: bool, preview: bool
) -> np.ndarray:
    """The frame's "before", "after", "difference" or "mask", made `shrink` times smaller.

    With `preview`, it is as the decisions will make it, and not as it is in the output.
    """
    film = session.film

    def shown(picture: np.ndarray, graded: bool = False) -> np.ndarray:
        return viewing.toned(viewing.shrunk(picture, shrink), log and not graded)

    if view == "before":
        return shown(film.before(frame))
    if view == "mask":
        before = film.before(frame)
        mask = (
            viewing.changed_pixels(before, session.preview(frame)) if preview else film.mask(frame)
        )
        return viewing.shrunk(viewing.tinted(viewing.toned(before, log), mask), shrink)
    after = session.preview(frame) if preview else film.after(frame)
    graded = film.is_graded and not preview
    if view == "after":
        return shown(after, graded)
    after = after if preview else film.unsteadied(frame, after)
    return viewing.difference(shown(film.before(frame)), shown(after, graded))
