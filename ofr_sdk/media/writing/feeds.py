"""Feeding an output with the other streams of the source, and with sound from other files."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream

from ofr_sdk.media.reading.decoding import Streams, demuxing, open_container
from ofr_sdk.media.reading.source import Source
from ofr_sdk.media.reading.video import VideoSource
from ofr_sdk.media.timing import Timeline
from ofr_sdk.media.writing.companions import UNSTRETCHED, Copied, carrier_for, describe, others

Timed = tuple[Fraction, av.Packet]
"""A packet, and the time at which it is due in the output."""

_RUN_OUT = 30
"""Seconds past an excerpt's end, after which no stream is expected to have more of it."""


@dataclass
class Cut:
    """Which of the film's time is written, in seconds at its new speed."""

    start: Fraction | None
    """Becomes time 0. None for the film's own start, which stays where it is."""
    end: Fraction | None
    stretch: Fraction
    """How many times as long the source's own streams now last."""
    origin: Fraction
    """The time of the film's first frame, where added sound starts."""
    reading: bool = False
    """Whether a piped source may still bring more packets."""


@dataclass(frozen=True)
class _Feed:
    open: Callable[[Collection[int]], AbstractContextManager[Streams]]
    kinds: dict[int, type[Copied]]
    added_from: Fraction | None
    """For a file of added sound, the time at which that begins."""


class Feeds:
    """Plans how a container will hold all that goes with a source's picture."""

    def __init__(self, source: Source | None, container: str, drop_repeats: bool = False) -> None:
        self._container = container
        self._feeds: list[_Feed] = []
        self._carriers: list[Copied] = []
        self.notes: list[str] = []
        self.has_cover = self._respaced = False
        self.stretch, self.origin = UNSTRETCHED, source.start if source else Fraction(0)
        if isinstance(source, VideoSource):
            self._add_own(source, drop_repeats and source.reel.rate_is == "given")
        for path in source.sound_files if source else ():
            self.notes.append(f"the sound of {path.name} is added")
            with open_container(path) as file:
                kinds = self._kinds(file.streams.audio, False, f"{path.name}: ")
                start = Fraction(max(file.start_time or 0, 0), av.time_base)
            self._feeds.append(_Feed(partial(demuxing, path), kinds, start))

    @property
    def findings(self) -> list[str]:
        """The notes that arose while the streams were read."""
        return [note for carrier in self._carriers for note in carrier.findings.values()]

    def cut(self, whole: Timeline, shown: Timeline, excerpt: bool, to_end: bool) -> Cut:
        """For frames that lay on `whole`, and lie on `shown` once repeats are dropped."""
        extra = (shown.end - shown.start) / (whole.end - whole.start)
        extra = extra if self._respaced else UNSTRETCHED
        start = whole.start * extra
        return Cut(
            start if excerpt or (start and extra != 1) else None,
            None if to_end else whole.end * extra,
            self.stretch * extra,
            self.origin * extra,
        )

    def tracks(
        self, stack: ExitStack, output: OutputContainer, cut: Cut
    ) -> list[Iterator[Timed | None]]:
        """Add the streams to `output`, and return each file's packets. See `Streams` for None."""
        tracks, self._carriers = [], []
        for feed in filter(lambda feed: feed.kinds, self._feeds):
            streams, packets = stack.enter_context(feed.open(feed.kinds))
            stretch = cut.stretch if feed.added_from is None else UNSTRETCHED
            delay = Fraction(0) if feed.added_from is None else cut.origin - feed.added_from
            carriers = {s.index: feed.kinds[s.index](s, output, stretch) for s in streams}
            self._carriers += carriers.values()
            tracks.append(self._carried(packets, carriers, cut, delay))
        return tracks

    def _add_own(self, source: VideoSource, respaced: bool) -> None:
        """With `respaced`, the frames that are not repeats are shown at the rate that was given."""
        streams = others(source.decoder.container, source.decoder.stream.index)
        self.stretch, self._respaced = source.stretch, respaced
        kinds = self._kinds(streams, respaced or source.stretch != 1)
        self._feeds.append(_Feed(source.other_streams, kinds, None))
        kept = [stream for stream in streams if stream.index in kinds]
        if any(stream.type == "audio" for stream in kept) and (respaced or source.stretch != 1):
            self.notes.append(_speed_note(None if respaced else 1 / source.stretch))
        for stream in kept:
            cover = bool(stream.disposition & Disposition.attached_pic)
            self.has_cover |= cover
            if stream.type == "video" and not cover:
                self.notes.append(f"{describe(stream)} is a second picture, and is not restored")
            elif stream.metadata.get("filename", "").startswith("RAWcooked"):
                self.notes.append(
                    f"{describe(stream)} describes the old pixels, so it cannot rebuild the scan "
                    "from a restored film"
                )

    def _kinds(
        self, streams: Iterable[Stream], stretched: bool, label: str = ""
    ) -> dict[int, type[Copied]]:
        found = {s.index: carrier_for(s, self._container, stretched) for s in streams}
        self.notes += [label + note for _, note in found.values() if note]
        return {index: kind for index, (kind, _) in found.items() if kind}

    def _carried(
        self,
        packets: Iterator[av.Packet | None],
        carriers: dict[int, Copied],
        cut: Cut,
        delay: Fraction,
    ) -> Iterator[Timed | None]:
        shift, latest = cut.start or Fraction(0), Fraction(0)
        hidden: dict[int, av.Packet] = {}
        for packet in packets:
            if packet is None and not cut.reading:
                break
            if packet is None:
                yield None
            if packet is None or not packet.size:
                continue
            index = packet.stream_index
            carrier = carriers[index]
            time = carrier.time_of(packet) + delay
            if not carrier.source.disposition & Disposition.attached_pic:
                if cut.end is not None and time >= cut.end + _RUN_OUT:
                    break
                early = cut.start is not None and time < cut.start
                if early or (cut.end is not None and time >= cut.end):
                    carrier.pass_over(packet)
                    continue
            sound = carrier.source.type == "audio"
            if packet.is_discard and sound and self._container == "matroska":
                # Matroska would play what an edit list hides. The decoder needs only its end.
                hidden[index] = packet
                continue
            latest = time - shift
            for kept in [hidden.pop(index), packet] if index in hidden else [packet]:
                yield from ((latest, out) for out in carrier.carried(kept, shift - delay))
        for carrier in carriers.values():
            yield from ((latest, packet) for packet in carrier.finish())


def _speed_note(speed: Fraction | None) -> str:
    if speed is None:
        return "the sound is resampled to the picture's new length, and its pitch follows"
    return (
        f"the sound is played at {float(speed):.1%} of its speed to stay in step, so its pitch is "
        f"{abs(12 * math.log2(speed)):.1f} semitones {'lower' if speed < 1 else 'higher'}"
    )
