"""The few things in a Matroska header (RFC 9559) that PyAV can neither read nor write."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

SEGMENT, TRACKS, TRACK, NAME, VIDEO = 0x18538067, 0x1654AE6B, 0xAE, 0x536E, 0xE0
DISPLAY_WIDTH, DISPLAY_HEIGHT, DISPLAY_UNIT = 0x54B0, 0x54BA, 0x54B2
COLOUR, SITING_ACROSS, SITING_DOWN = 0x55B0, 0x55B7, 0x55B8
INFO, TITLE, SEGMENT_UID = 0x1549A966, 0x7BA9, 0x73A4
CRC, VOID = 0xBF, 0xEC
ASPECT_RATIO = 3
SITINGS = {(1, 2): "left", (2, 2): "center", (1, 1): "topleft", (2, 1): "top"}

ROOM = " " * 40
"""Added to the file's or the picture track's title, to hold the place for what is written later."""


def segment_end(file: BinaryIO) -> int:
    """Where the header says that the file ends; 0 if it does not say."""
    return next((file.tell() + size for name, size in _heads(file) if name == SEGMENT), 0)


def write_identity(path: Path, uid: bytes) -> None:
    """Give the file a unique ID of 16 bytes, in exchange for `ROOM`.

    FFmpeg writes either a random one or none, and a job must give the same bytes each time.
    """
    with _rewriting(path, INFO) as children:
        children[:] = (_without_room(dict(children), TITLE) | {SEGMENT_UID: uid}).items()


def write_display_shape(path: Path, shape: Fraction) -> None:
    """Give the first track a display aspect ratio, in exchange for `ROOM`."""
    with _rewriting(path, TRACKS) as tracks:
        track = _without_room(dict(_children(tracks[0][1])), NAME)
        video = dict(_children(track[VIDEO])) | {
            DISPLAY_WIDTH: shape.numerator.to_bytes(4),
            DISPLAY_HEIGHT: shape.denominator.to_bytes(4),
            DISPLAY_UNIT: bytes([ASPECT_RATIO]),
        }
        track[VIDEO] = _joined(list(video.items()))
        tracks[0] = TRACK, _joined(list(track.items()))


@contextmanager
def _rewriting(path: Path, element: int) -> Iterator[list[tuple[int, bytes]]]:
    """The children of a top-level element, which are then written back in the same space."""
    with path.open("r+b") as file:
        size = _enter(file, SEGMENT, element)
        start = file.tell()
        children = [child for child in _children(file.read(size)) if child[0] != CRC]
        yield children
        body = _joined(children)
        spare = size - len(body) - 6 - 9  # less the checksum, and the filler's own head
        body += bytes([VOID]) + (2**56 + spare).to_bytes(8) + bytes(spare)
        file.seek(start)
        file.write(_joined([(CRC, zlib.crc32(body).to_bytes(4, "little"))]) + body)


def _without_room(children: dict[int, bytes], title: int) -> dict[int, bytes]:
    text = children.pop(title)[: -len(ROOM)]
    return children | ({title: text} if text else {})


def chroma_siting(stream: av.VideoStream) -> str | None:
    """Where chroma samples sit. PyAV 18 does not tell, but FFmpeg writes it into this header."""
    header = io.BytesIO()
    try:
        with av.open(header, "w", format="matroska") as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
        header.seek(0)
        colour = dict(_children(header.read(_enter(header, SEGMENT, TRACKS, TRACK, VIDEO, COLOUR))))
        return SITINGS[colour[SITING_ACROSS][0], colour[SITING_DOWN][0]]
    except (av.FFmpegError, ValueError, KeyError):
        return None


def _heads(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Each element's ID and size, with the file at its content. An unknown size is 0."""
    while name := _number(file):
        coded = _number(file)
        size = coded - (1 << coded.bit_length() >> 1)
        size = 0 if 2 * size + 1 == coded and size > 126 else size
        end = file.tell() + size
        yield name, size
        file.seek(end)


def _number(file: BinaryIO) -> int:
    """A variable-length integer, with its length marker still set; 0 at the end."""
    first = file.read(1)
    return int.from_bytes(first + file.read(8 - first[0].bit_length())) if first else 0


def _enter(file: BinaryIO, *path: int) -> int:
    """Move to the content of a nested element, and return its size."""
    for wanted in path:
        size = next((size for name, size in _heads(file) if name == wanted), None)
        if size is None:
            raise KeyError(hex(wanted))
    return size or 0


def _children(content: bytes) -> list[tuple[int, bytes]]:
    file = io.BytesIO(content)
    return [(name, file.read(size)) for name, size in _heads(file)]


def _joined(children: list[tuple[int, bytes]]) -> bytes:
    coded = b""
    for name, content in children:
        width = -(-(len(content) + 1).bit_length() // 7)
        coded += name.to_bytes(-(-name.bit_length() // 8))
        coded += (2 ** (7 * width) + len(content)).to_bytes(width) + content
    return coded
