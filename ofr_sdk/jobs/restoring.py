"""What a job needs of whatever restores its frames. `Restorer` is one such thing."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ofr_sdk.backends.base import Runner
    from ofr_sdk.decisions import Decisions
    from ofr_sdk.engine import Engine
    from ofr_sdk.media.reading.matte import Matte
    from ofr_sdk.strengths import Strengths


class Restoring(Protocol):
    engine: Engine
    strengths: Strengths
    decisions: Decisions
    matte: Matte | None
    as_published: bool
    interlaced: bool | None
    threads: int

    @property
    def runner(self) -> Runner: ...

    @property
    def copies(self) -> bool: ...

    def settings(self) -> dict[str, Any]: ...

    def process(
        self,
        stream: Any,
        *,
        details: bool = ...,
        interlaced: bool | None = ...,
        first: int = ...,
        wanted: tuple[int, int | None] = ...,
        survey: bool = ...,
        borrow: bool = ...,
    ) -> Generator[Any, None, None]: ...

    def find_cuts(
        self, stream: Any, *, interlaced: bool = ..., first: int = ...
    ) -> Iterator[int]: ...
