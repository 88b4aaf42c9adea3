"""The addresses from which the page reads. None of them takes a file's name."""

from __future__ import annotations

import base64
from dataclasses import asdict
from io import BytesIO
from typing import Any

import msgspec
import numpy as np
from flask import Blueprint, Response, abort, render_template, request, send_file

from ofr_sdk.evidence import viewing
from ofr_sdk.evidence.closeups import closeup
from ofr_sdk.evidence.ranking import Item
from ofr_sdk.evidence.report import STYLE, report
from ofr_sdk.evidence.verdicts import describe_item
from ofr_sdk.review import state
from ofr_sdk.review.edits import Conflict
from ofr_sdk.review.pictures import Look, picture_of
from ofr_sdk.review.session import Session

MOST_ITEMS = 20_000
"""The list of repairs ends here, long after a person's patience."""
LOCATOR_WIDTH = 480


def listed(session: Session, count: int) -> list[Item]:
    """The first items of the list that the request's `version` and `only` name."""
    film, only = session.film, request.args.get("only") or None
    if request.args.get("version") != session.version:
        raise Conflict("The output has changed, and so has the list of repairs.")
    if not film.repairs:
        return []
    count = min(max(count, 0), MOST_ITEMS)
    if only == "left":
        return film.repairs.ranked(count, applied=False)
    if only not in (None, *film.repairs.kinds):
        abort(400, "There is no such kind of repair.")
    return film.repairs.ranked(count, kind=only)


def item_at(session: Session, rank: int) -> Item:
    items = listed(session, rank + 1)
    return items[rank] if rank < len(items) else abort(404, "There is no such repair.")


def reading_routes(session: Session) -> Blueprint:
    routes = Blueprint("reading", __name__)

    @routes.get("/")
    def page() -> str:
        return render_template("index.html")

    @routes.get("/evidence.css")
    def style() -> Response:
        return send_file(STYLE)

    @routes.get("/state")
    def present_state() -> dict[str, Any]:
        """The state, but for the parts that the page has at its `version` and `revision`."""
        status = session.applier.status  # first, so that "done" never comes with the old film
        session.refresh()
        known = {"version": session.version, "revision": session.revision}
        answer: dict[str, Any] = known | {"applying": asdict(status)}
        if request.args.get("version") != known["version"]:
            answer["film"] = state.describe_film(session.film)
        if request.args.get("revision") != known["revision"]:
            answer["decisions"] = state.describe_decisions(session)
        return answer

    @routes.get("/repairs")
    def repairs() -> list[dict[str, Any]]:
        items, decisions = listed(session, request.args.get("count", 0, int)), session.decisions()
        return [describe_item(session.film, item, decisions) for item in items]

    @routes.get("/repairs/<int:rank>")
    def crops(rank: int) -> dict[str, Any]:
        film, item = session.film, item_at(session, rank)
        close = closeup(film, item, _wants("log"))
        whole = viewing.shrunk(film.before(item.frame), film.reel.width / LOCATOR_WIDTH)
        return {
            "sheet": _data_address(close.sheet, "png"),
            "mark": close.mark,
            "window": close.window,
            "whole": _data_address(viewing.toned(whole, _wants("log")), "jpeg"),
        }

    @routes.get("/frames/<int:frame>")
    def about_frame(frame: int) -> dict[str, Any]:
        film = session.film
        items = film.repairs.in_frame(frame) if film.repairs else []
        repairs = [{"box": item.box, "applied": item.applied} for item in items]
        return film.label(film.checked(frame)) | {"repairs": repairs}

    @routes.get("/frames/<int:frame>/<any(before, after, difference, mask):view>")
    def picture(frame: int, view: str) -> Response:
        """A view of a frame, as BMP: exact, and over loopback far quicker than if compressed."""
        given: dict[str, Any] = request.args.to_dict()
        given |= {"part": given["part"].split(",")} if "part" in given else {}
        result = picture_of(session, frame, view, msgspec.convert(given, Look, strict=False))
        return Response(viewing.encoded(result, ".bmp"), mimetype="image/bmp")

    @routes.get("/find")
    def find() -> dict[str, Any]:
        return session.film.label(session.film.find(request.args.get("text", "")))

    @routes.get("/report")
    def download_report() -> Response:
        made = BytesIO(report(session.film, session.decisions()))
        return send_file(made, as_attachment=True, download_name="restoration-report.html")

    return routes


def _wants(option: str) -> bool:
    return request.args.get(option) == "true"


def _data_address(picture: np.ndarray, kind: str) -> str:
    data = base64.b64encode(viewing.encoded(picture, f".{kind}")).decode()
    return f"data:image/{kind};base64,{data}"
