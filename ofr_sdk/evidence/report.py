"""One self-contained HTML page about a job."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ofr_sdk.decisions import Decisions
from ofr_sdk.evidence import timeline, viewing
from ofr_sdk.evidence.closeups import closeup
from ofr_sdk.evidence.film import Film
from ofr_sdk.evidence.ranking import Item
from ofr_sdk.evidence.shots import describe_shots
from ofr_sdk.evidence.verdicts import describe_item
from ofr_sdk.files import replacing

ITEMS = 24
"""How many of the most doubtful repairs are shown."""
STYLE = Path(__file__).with_name("evidence.css")
_UNSET: tuple[object, ...] = (None, False, [0, None], [], {})


def write_report(path: Path, film: Film, decisions: Decisions | None = None) -> None:
    """Write the page whole or not at all."""
    page = report(film, decisions)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(page)


def report(film: Film, decisions: Decisions | None = None) -> bytes:
    """The page. `decisions` are by default those that the output was made with."""
    decisions = film.decisions if decisions is None else decisions
    templates = Environment(
        loader=FileSystemLoader(STYLE.parent), autoescape=True, undefined=StrictUndefined
    )
    items = film.repairs.ranked(ITEMS) if film.repairs else []
    # In frame order, a video is read through once.
    cards = {item: _card(film, item, decisions) for item in sorted(items, key=lambda i: i.frame)}
    page = templates.get_template("report.html").render(
        film=film,
        shots=describe_shots(film, decisions),
        decisions=decisions,
        items=[cards[item] for item in items],
        mean_area=film.column("repaired_area").mean(),
        charts={
            "Area repaired": timeline.repaired_area(film),
            "Flicker correction at mid-grey": timeline.flicker_correction(film),
        },
        facts=_facts(film.record),
    )
    return page.encode(errors="replace")


def _card(film: Film, item: Item, decisions: Decisions) -> dict[str, Any]:
    crops = closeup(film, item, film.reel.log)
    sheet = base64.b64encode(viewing.encoded(crops.sheet, ".jpg")).decode()
    return describe_item(film, item, decisions) | {"sheet": sheet, "mark": crops.mark}


def _facts(record: dict[str, Any]) -> dict[str, str]:
    def listed(values: dict[str, Any]) -> str:
        unset = set(map(repr, _UNSET))  # by their text, since a strength of 0 equals False
        return ", ".join(f"{name} {v}" for name, v in values.items() if repr(v) not in unset)

    facts = {}
    for side in "source", "output":
        about, title = record[side], side.title()
        facts[title] = about["path"]
        facts[f"{title} picture"] = "{width}x{height} {pixel_format}, {rate} fps".format_map(about)
        facts[f"{title} SHA-256"] = about["sha256"] or "not taken for a frame range"
    facts |= {f"Tag: {name}": value for name, value in record["source"]["tags"].items()}
    facts |= {name.title(): listed(record[name]) for name in ("engine", "settings", "versions")}
    return facts | {"Made": record["created"]}
