"""The addresses to which the page sends decisions. Each edit answers with what undoes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from flask import Blueprint, request

from ofr_sdk.decisions import Decisions, Region
from ofr_sdk.evidence.film import Film
from ofr_sdk.review import edits, undo
from ofr_sdk.review.reading import item_at
from ofr_sdk.review.session import Session


class Verdict(msgspec.Struct):
    accepted: bool


class ShotEdit(msgspec.Struct):
    frames: tuple[int, int]
    values: dict[str, float | str | None]


class CutEdit(msgspec.Struct):
    frame: int
    wanted: bool


class RegionEdit(msgspec.Struct):
    old: dict[str, Any] | None = None
    new: dict[str, Any] | None = None


class Application(msgspec.Struct):
    redo_all: bool = False


def deciding_routes(session: Session) -> Blueprint:
    routes = Blueprint("deciding", __name__)

    def saved(change: Callable[[Decisions, Film], Decisions]) -> dict[str, Any]:
        return {"undo": msgspec.to_builtins(session.edit(change))}

    @routes.post("/repairs/<int:rank>")
    def judge(rank: int) -> dict[str, Any]:
        accepted = _sent(Verdict).accepted
        return saved(lambda now, film: edits.judge(now, film, item_at(session, rank), accepted))

    @routes.post("/shot")
    def set_shot() -> dict[str, Any]:
        sent = _sent(ShotEdit)
        sent.values.pop("frames", None)
        return saved(lambda now, film: edits.set_shot(now, film, range(*sent.frames), sent.values))

    @routes.post("/cut")
    def set_cut() -> dict[str, Any]:
        sent = _sent(CutEdit)
        return saved(lambda now, film: edits.set_cut(now, film, sent.frame, sent.wanted))

    @routes.post("/region")
    def swap_region() -> dict[str, Any]:
        sent = _sent(RegionEdit)
        old, new = (Region.from_dict(data) if data else None for data in (sent.old, sent.new))
        return saved(lambda now, _: edits.swap_region(now, old, new))

    @routes.post("/undo")
    def take_back() -> dict[str, Any]:
        patch = _sent(undo.Patch)
        return saved(lambda now, _: undo.patched(now, patch))

    @routes.post("/apply")
    def apply() -> dict[str, Any]:
        return {"reason_to_redo": session.apply(_sent(Application).redo_all)}

    @routes.post("/stop")
    def stop() -> dict[str, Any]:
        session.applier.stop()
        return {}

    return routes


def _sent[T](kind: type[T]) -> T:
    return msgspec.json.decode(request.get_data(), type=kind)
