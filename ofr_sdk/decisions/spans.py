"""Finding the entries that cover a frame, quickly however many there are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ofr_sdk.decisions.entries import Entry


class Spans[E: Entry]:
    """An index of entries by their frames.

    An entry is filed by its length: one of under 2**k frames goes in the one or two buckets of
    2**k frames that it touches. A look-up opens one bucket of each size.
    """

    def __init__(self, entries: Sequence[E]) -> None:
        self._entries = entries
        self._buckets: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, entry in enumerate(entries):
            level = len(entry.frames).bit_length()
            for bucket in {entry.frames[0] >> level, entry.frames[-1] >> level}:
                self._buckets[level][bucket].append(position)
        self._buckets = {level: dict(buckets) for level, buckets in self._buckets.items()}

    def over(self, frames: range) -> list[E]:
        """The entries that share a frame with `frames`, in the order in which they were given."""
        near: set[int] = set()
        for level, buckets in self._buckets.items() if frames else ():
            wanted = range(frames[0] >> level, (frames[-1] >> level) + 1)
            for bucket in wanted if len(wanted) < len(buckets) else buckets:
                near.update(buckets.get(bucket, ()) if bucket in wanted else ())
        found = (self._entries[position] for position in sorted(near))
        return [e for e in found if e.frames.start < frames.stop and frames.start < e.frames.stop]


def merged(spans: Iterable[range]) -> list[range]:
    """The same frames as rising ranges that do not touch."""
    joined: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(span.stop, joined[-1].stop))
        else:
            joined.append(span)
    return joined
