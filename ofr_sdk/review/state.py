"""What the page is told about the job and its decisions, as plain data."""

from __future__ import annotations

from typing import Any

from ofr_sdk.decisions import Region
from ofr_sdk.decisions.entries import STRENGTHS
from ofr_sdk.errors import SettingError
from ofr_sdk.evidence import timeline
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.shots import describe_shots
from ofr_sdk.review.session import Session

SLIDERS = *STRENGTHS, "stabilise"


def describe_film(film: Film) -> dict[str, Any]:
    """All that stays the same until the job is run again."""
    settings = film.record["settings"]
    return {
        "name": film.name,
        "first": film.first,
        "stop": film.stop,
        "width": film.reel.width,
        "height": film.reel.height,
        "pixel_shape": film.pixel_shape,
        "rate": float(film.reel.rate),
        "log": film.reel.log,
        "has_masks": film.has_masks,
        "engine": film.record["engine"]["name"],
        "notes": film.record["notes"],
        "strengths": {name: settings.get(name) or 0 for name in SLIDERS},
        "repairs": None if film.repairs is None else len(film.repairs),
        "kinds": film.repairs.kinds if film.repairs else [],
        "repaired_area": timeline.repaired_area(film),
    }


def describe_decisions(session: Session) -> dict[str, Any]:
    """The shots and regions as they are now decided.

    A file with a mistake in it is reported as `problem`, and the film can still be looked at.
    """
    film, problem = session.film, None
    try:
        decisions = session.decisions()
    except SettingError as error:
        decisions, problem = film.decisions, str(error)
    return {
        "file": str(session.ledger.path),
        "problem": problem,
        "unapplied": decisions != film.decisions,
        "shots": describe_shots(film, decisions),
        "regions": [
            _describe_region(film, region)
            for region in decisions.regions_in(range(film.first, film.stop))
            if region.action != "accept"
        ],
    }


def _describe_region(film: Film, region: Region) -> dict[str, Any]:
    first, stop = max(region.frames.start, film.first), min(region.frames.stop, film.stop)
    return {"entry": region.to_dict(), "first": film.label(first), "last": film.label(stop - 1)}
