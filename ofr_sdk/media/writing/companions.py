"""The streams that travel with the picture: sound, subtitles, attachments and the rest."""

from __future__ import annotations

import io
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from ofr_sdk.media.reading.decoding import keep_tag_bytes, open_container
from ofr_sdk.media.reel import fraction
from ofr_sdk.media.tags import lasting_tags
from ofr_sdk.media.timing import Clock

# What players expect in an MP4. FFmpeg would also write PCM there, which few can read.
_MP4_SOUND = ("aac", "mp3", "ac3", "eac3", "alac", "opus", "flac")
_PCM = {"u8": "pcm_s16le", "s16": "pcm_s16le", "s32": "pcm_s32le", "dbl": "pcm_f64le"}
_ASS_HEADER = (
    b"[Script Info]\nScriptType: v4.00+\n\n[V4+ Styles]\n"
    b"Format: Name, Fontname, Fontsize, PrimaryColour, Alignment\n"
    b"Style: Default,Arial,16,&Hffffff,2\n"
)
_SoundForm = tuple[str, str, int]  # sample format, channel layout and rate
UNSTRETCHED = Fraction(1)


def describe(stream: Stream) -> str:
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else None
    kind = "sound" if stream.type == "audio" else stream.type
    detail = codec or stream.metadata.get("filename")
    return f"{kind} stream {stream.index}" + (f" ({detail})" if detail else "")


def others(container: InputContainer, picture: int) -> list[Stream]:
    """The streams besides the picture and its timecode track, which is written from a tag."""
    return [
        stream
        for stream in container.streams
        if stream.index != picture
        and not (stream.type == "data" and _is_restated(stream, container))
    ]


def _is_restated(stream: Stream, container: InputContainer) -> bool:
    """Whether a QuickTime data track only holds the timecode or the chapter titles."""
    titles = container.format.name.startswith("mov") and stream.frames == len(container.chapters())
    return "timecode" in stream.metadata or (titles and stream.frames > 0)


class Copied:
    """Carries one stream into the output. This class keeps its packets bit for bit."""

    note: str | None = None

    def __init__(
        self, source: Any, output: OutputContainer, stretch: Fraction = UNSTRETCHED
    ) -> None:
        """`stretch` is how many times as long the film lasts, now that it has another rate."""
        self.source, self._output, self._stretch = source, output, stretch
        tick = fraction(source.time_base) or Fraction(1, 1000)
        self._time_base = (tick * stretch).limit_denominator(2**31 - 1)
        # QuickTime refuses two packets at one time. Elsewhere, some are shorter than a tick.
        strict = type(self) is Copied and output.format.name != "matroska"
        self._clock = Clock(self._time_base * strict)
        self._last: int | None = None
        self.findings: dict[str, str] = {}
        """The first of each kind of oddity that was met on the way."""
        self.stream = self._add()
        if self.stream:
            self.stream.metadata.update(lasting_tags(source.metadata))
            self.stream.disposition = source.disposition

    def _add(self) -> Any:
        return self._output.add_stream_from_template(self.source, opaque=True)

    def time_of(self, packet: av.Packet) -> Fraction:
        """Give the packet rising timestamps, and return the time at which it is due."""
        stamp = packet.pts if packet.dts is None else packet.dts
        lead = 0 if packet.pts is None or stamp is None else packet.pts - stamp
        stated = None if stamp is None else stamp * self._time_base
        if self.source.type != "audio" and packet.pts is not None and stated is not None:
            return stated  # subtitles may start together, and pictures may be reordered
        time = self._clock.place(stated, (packet.duration or 0) * self._time_base)
        packet.dts = round(time / self._time_base)
        if not packet.duration and self._last is not None:  # or the last one would be cut off
            packet.duration = packet.dts - self._last
        self._last = packet.dts
        packet.pts = packet.dts + lead
        return time

    def carried(self, packet: av.Packet, shift: Fraction) -> Iterator[av.Packet]:
        """The output's packets for this one, `shift` seconds earlier."""
        ticks = round(shift / self._time_base)
        packet.pts, packet.dts = (
            None if t is None else t - ticks for t in (packet.pts, packet.dts)
        )
        packet.time_base = self._time_base
        yield from self._recoded(packet)

    def pass_over(self, packet: av.Packet) -> None:
        """Take note of a packet that lies outside the excerpt."""

    def finish(self) -> list[av.Packet]:
        return []

    def _recoded(self, packet: av.Packet) -> Iterator[av.Packet]:
        packet.stream = self.stream
        yield packet


class RecodedSound(Copied):
    """As PCM, which loses nothing; or in an MP4, as AAC. Stretched, its pitch changes too."""

    _due: int | None = None
    _first: _SoundForm | None = None
    _current: _SoundForm | None = None
    _resampler: av.AudioResampler | None = None

    def _add(self) -> Any:
        context = self.source.codec_context
        layout = context.layout
        if self._output.format.name == "mp4":
            rates = av.Codec("aac", "w").audio_rates or ()
            rate = context.sample_rate if context.sample_rate in rates else 48000
            named = f"{layout.nb_channels}c" if "channels" in layout.name else layout
            codec, options = "aac", {"layout": named, "bit_rate": 128000 * layout.nb_channels}
        else:
            codec = _PCM.get(context.format.packed.name, "pcm_f32le")
            codec = "pcm_s24le" if context.name.startswith("pcm_s24") else codec
            rate, options = context.sample_rate, {"layout": layout}
        self.note = None if codec == context.name else f"is converted to {codec}"
        stream: Any = self._output.add_stream(codec, rate)
        for name, value in options.items():
            setattr(stream.codec_context, name, value)
        return stream

    def pass_over(self, packet: av.Packet) -> None:
        if packet.has_sidedata("param_change"):  # only this packet tells the decoder the new rate
            self.source.codec_context.decode(packet)

    def finish(self) -> list[av.Packet]:
        held = self._resampler.resample(None) if self._resampler else []
        return [*self._recoded(None), *self._encoded(held), *self.stream.encode(None)]

    def _recoded(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        try:
            frames = self.source.codec_context.decode(packet)
        except av.FFmpegError:
            self._report("damage", "cannot be decoded at {when}; silence stands in for such parts")
            frames = self._silence(packet)
        for frame in frames:
            frame.time_base = self._time_base
            yield from self._encoded(self._conformed(frame))

    def _silence(self, packet: av.Packet | None) -> list[av.AudioFrame]:
        """What stands in for a packet that cannot be decoded, so that the rest stays in step."""
        if packet is None or self._first is None:  # a capture may begin inside a packet
            return []
        form, layout, rate = self._first
        length = max(1, round((packet.duration or 0) * self._time_base * rate))
        frame = av.AudioFrame("s16", layout, length)
        frame.planes[0].update(bytes(frame.planes[0].buffer_size))
        frame.sample_rate = rate
        return av.AudioResampler(form, layout, rate).resample(frame)

    def _conformed(self, frame: av.AudioFrame) -> list[av.AudioFrame]:
        """The frame in the form of the first, since a track keeps one rate and layout."""
        form = frame.format.name, frame.layout.name, frame.sample_rate
        self._first = self._first or form
        held = []
        if form != (self._current or form):
            now, kept = (f"{rate} Hz {layout}" for _, layout, rate in (form, self._first))
            self._report("change", f"changes to {now} at {{when}}, and is resampled to {kept}")
            held = self._resampler.resample(None) if self._resampler else []
            self._resampler = None if form == self._first else av.AudioResampler(*self._first)
        self._current = form
        if self._stretch != 1:
            frame.sample_rate = round(frame.sample_rate / self._stretch)
            self._resampler = self._resampler or av.AudioResampler(*self._first)
        return held + (self._resampler.resample(frame) if self._resampler else [frame])

    def _encoded(self, frames: list[av.AudioFrame]) -> Iterator[av.Packet]:
        for frame in frames:
            # Millisecond timestamps would leave gaps and overlaps between the samples.
            tick = Fraction(1, frame.sample_rate)
            unit = fraction(frame.time_base) or tick
            stated = None if frame.pts is None else round(frame.pts * unit / tick)
            due = (stated or 0) if self._due is None else self._due
            frame.pts = stated if stated and stated - due > frame.sample_rate // 100 else due
            frame.time_base, self._due = tick, frame.pts + frame.samples
            yield from self.stream.encode(frame)

    def _report(self, kind: str, finding: str) -> None:
        when = f"{self._due / self._first[2] if self._due and self._first else 0:.2f} s"
        self.findings.setdefault(kind, f"{describe(self.source)} {finding.format(when=when)}")


class RecodedText(Copied):
    """Subtitles as plain text, in the one kind that the container takes."""

    def _add(self) -> Any:
        if not self.source.codec_context.codec.text_sub:
            raise ValueError("pictures cannot become text")
        self._quicktime = self._output.format.name in ("mov", "mp4")
        codec = "mov_text" if self._quicktime else "subrip"
        self.note = f"is converted to {codec}, without styling"
        stream: Any = self._output.add_stream(codec, time_base=Fraction(1, 1000))
        stream.codec_context.subtitle_header = _ASS_HEADER
        return stream

    def _recoded(self, packet: av.Packet) -> Iterator[av.Packet]:
        text = b"\n".join(line.dialogue for line in self.source.codec_context.decode(packet))
        if text:
            coded = av.Packet(len(text).to_bytes(2) + text if self._quicktime else text)
            coded.pts, coded.dts, coded.duration = packet.pts, packet.pts, packet.duration
            coded.time_base, coded.stream, coded.is_keyframe = self._time_base, self.stream, True
            yield coded


class AttachedCover(Copied):
    """Cover art, which Matroska holds as an attachment, not as a track."""

    def _add(self) -> Any:
        with open_container(Path(self.source.container.name)) as again:
            data = bytes(next(again.demux(again.streams[self.source.index])))
        kind = {"mjpeg": "jpeg"}.get(self.source.codec_context.name, self.source.codec_context.name)
        name = self.source.metadata.get("filename", f"cover.{kind}")
        self._output.add_attachment(name, f"image/{kind}", data)

    def _recoded(self, packet: av.Packet) -> Iterator[av.Packet]:
        return iter(())


def _is_from_dv(sound: Stream) -> bool:
    """A DV tape may change its rate with each recording, and copied samples would not say so."""
    container = sound.container
    codecs = {s.index: s.codec_context.name for s in container.streams if s.codec_context}
    return (
        container.format.name in ("dv", "avi")
        and codecs.get(sound.index) == "pcm_s16le"
        and "dvvideo" in codecs.values()
    )


def carrier_for(
    stream: Stream, container: str, stretched: bool = False
) -> tuple[type[Copied] | None, str | None]:
    """How `container` can hold the stream, found by trying; and what the user must be told."""
    kinds: list[type[Copied]] = [Copied]
    if stream.disposition & Disposition.attached_pic:
        kinds = [AttachedCover] if container == "matroska" else kinds * (container == "mp4")
    elif stream.type == "audio" and stream.codec_context:
        unusual = container == "mp4" and stream.codec_context.codec.canonical_name not in _MP4_SOUND
        recoded = unusual or stretched or _is_from_dv(stream)
        kinds = [RecodedSound] if recoded else [Copied, RecodedSound]
    elif stream.type == "audio" and stretched:
        kinds = []
    elif stream.type == "subtitle" and stream.codec_context:
        kinds.append(RecodedText)
    elif stream.type == "attachment" and container != "matroska":
        kinds = []
    for kind in kinds:
        try:
            with av.open(io.BytesIO(), "w", format=container, **keep_tag_bytes()) as trial:
                carrier = kind(stream, trial)
                if stream.type != "attachment" and kind is not AttachedCover:  # these need a track
                    trial.start_encoding()
                if stream.type == "data":  # QuickTime refuses some only when it closes a track
                    sample: av.Packet = av.Packet(bytes(8))
                    sample.pts, sample.dts, sample.duration, sample.stream = 0, 0, 1, carrier.stream
                    trial.mux(sample)
        except (av.FFmpegError, ValueError):
            continue
        return kind, carrier.note and f"{describe(stream)} {carrier.note}"
    return None, f"{describe(stream)} is left out: {container} cannot hold it"
