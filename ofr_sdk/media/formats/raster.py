"""Rows of uncompressed samples, laid out in any of the ways that DPX, Cineon and TIFF allow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import av
import numpy as np

from ofr_sdk.media.frames import interleaved, separated, views_of
from ofr_sdk.pictures.video import layout

PACKED, FILLED_HIGH, FILLED_LOW = range(3)
"""How 10-bit and 12-bit samples share words, by DPX's numbers: with no spare bits, or with the
spare bits at the bottom (method A) or at the top (method B)."""
RUN_ON = 0
"""The stride of rows that each begin where the last one ended, even inside a word."""
WORD = 4
# A strip stays in the cache, and in every packing it is a whole number of words.
_STRIP = 96

Components = Mapping[str, np.ndarray]


def components_of(frame: av.VideoFrame) -> dict[str, np.ndarray]:
    """A frame's views, under the letters of `Raster.group`."""
    letters = {"grey": "YA", "rgb": "RGBA", "yuv": "YUVA"}[layout(frame).family]
    return dict(zip(letters, views_of(frame), strict=False))


@dataclass(frozen=True)
class Raster:
    """Where one image's samples are in a file, and how they are stored."""

    offset: int
    width: int
    height: int
    group: str
    """The components of the run of samples that repeats along a row, such as RGB or UYVY."""
    bits: int
    order: str
    """The byte order, as `struct` writes it."""
    packing: int = FILLED_HIGH
    stride: int = RUN_ON
    """Bytes from the start of one row to the start of the next."""
    from_top: bool = True
    """Whether the first of the three 10-bit samples that fill a word is at its top."""

    @property
    def count(self) -> int:
        """The samples in a row. Chroma by itself is half as wide as the picture."""
        pixels = 2 if self.group == "UV" else self.group.count("Y") or 1
        return self.width // pixels * len(self.group)

    @property
    def row_bytes(self) -> int:
        """What one row needs, with no padding beyond its last word."""
        return self._bytes_for(self.count)

    @property
    def rows_can_part(self) -> bool:
        """Whether a row ends inside a word, so that padding it or not makes a difference."""
        return self._bytes_for(WORD * _STRIP * self.count) != WORD * _STRIP * aligned(
            self.row_bytes
        )

    @property
    def size(self) -> int:
        return self._span(self.height)

    def read(self, file: BinaryIO, components: Components) -> None:
        """Fill those of `components` that the raster holds. The file must be long enough."""
        buffer = np.empty(self._span(min(_STRIP, self.height)), np.uint8)
        file.seek(self.offset)
        for rows, stored in self._strips():
            data = buffer[: stored.stop - stored.start]
            if file.readinto(data) < len(data) - self._padding:  # type: ignore[attr-defined]
                raise EOFError
            planes = self._unpacked(self._words(data, rows), rows.stop - rows.start)
            for target, plane in zip(self._places(components, rows), planes, strict=True):
                target[...] = plane

    def written(self, components: Components) -> memoryview:
        """The raster's bytes, for these components."""
        data = np.empty(self.size, np.uint8)
        if self._padding:
            data.reshape(self.height, -1)[:, self.row_bytes :] = 0
        for rows, stored in self._strips():
            words = self._words(data[stored], rows)
            words[...] = self._packed(self._places(components, rows), len(words))
        return data.data

    def has_blank_row_ends(self, file: BinaryIO) -> bool:
        """Whether all that follows each row's last sample is 0, as it is in padding."""
        file.seek(self.offset)
        rows = np.frombuffer(file.read(self.size), np.uint8).reshape(self.height, -1)
        if not self._shares_words:
            return not rows[:, self.row_bytes :].any()
        return not self._samples(rows.view(self._word).astype(np.uint32))[:, self.count :].any()

    @property
    def _shares_words(self) -> bool:
        return self.bits == 10 or (self.bits == 12 and self.packing == PACKED)

    @property
    def _word(self) -> np.dtype:
        size = WORD if self._shares_words else -(-self.bits // 8)
        return np.dtype(f"{self.order}{'f' if self.bits >= 32 else 'u'}{size}")

    @property
    def _padding(self) -> int:
        return self.stride and self.stride - self.row_bytes

    @property
    def _shifts(self) -> list[int]:
        """Of the three 10-bit samples that fill a word."""
        low = 2 if self.packing == FILLED_HIGH else 0
        return [low, low + 10, low + 20][:: -1 if self.from_top else 1]

    def _bytes_for(self, samples: int) -> int:
        if not self._shares_words:
            return samples * self._word.itemsize
        return WORD * (
            -(-samples * self.bits // 32) if self.packing == PACKED else -(-samples // 3)
        )

    def _span(self, rows: int) -> int:
        return rows * self.stride or self._bytes_for(rows * self.count)

    def _strips(self) -> Iterator[tuple[slice, slice]]:
        """Each strip's rows, and its bytes."""
        for top in range(0, self.height, _STRIP):
            bottom = min(top + _STRIP, self.height)
            yield slice(top, bottom), slice(self._span(top), self._span(bottom))

    def _words(self, data: np.ndarray, rows: slice) -> np.ndarray:
        """A view of a strip's words, with a row for each run that no padding breaks."""
        if self.stride == RUN_ON:
            return data.view(self._word)[None]
        return data.reshape(rows.stop - rows.start, -1)[:, : self.row_bytes].view(self._word)

    def _places(self, components: Components, rows: slice) -> list[np.ndarray]:
        """For each sample of the group, its view of a strip."""
        return [
            components[letter][rows, self.group[:at].count(letter) :: self.group.count(letter)]
            for at, letter in enumerate(self.group)
        ]

    def _unpacked(self, words: np.ndarray, rows: int) -> Sequence[np.ndarray]:
        """A plane for each sample of the group."""
        words = words.astype(words.dtype.newbyteorder("="), copy=False)
        if self.bits == 10 and self.packing != PACKED and len(self.group) == 3:
            return [third.reshape(rows, -1) for third in self._thirds(words)]
        samples = self._samples(words)[:, : rows * self.count // len(words)]
        return separated(samples.reshape(rows, -1, len(self.group)))

    def _thirds(self, words: np.ndarray) -> list[np.ndarray]:
        thirds = [(words >> shift).astype(np.uint16) for shift in self._shifts]
        return [np.bitwise_and(third, 1023, out=third) for third in thirds]

    def _samples(self, words: np.ndarray) -> np.ndarray:
        """All the samples that rows of words have room for."""
        if not self._shares_words:
            if self.bits != 12:
                return words
            return words >> 4 if self.packing == FILLED_HIGH else words & 4095
        if self.packing != PACKED:
            return interleaved(self._thirds(words)).reshape(len(words), -1)
        # Packed samples run from each word's lowest bit up, so each lies within two bytes.
        stream = np.ascontiguousarray(words, "<u4").view(np.uint8)
        first_bits = np.arange(8 * stream.shape[1] // self.bits) * self.bits
        low, high = (stream.take(first_bits // 8 + step, axis=1) for step in (0, 1))
        pairs = interleaved([low, high]).view("<u2")[..., 0]
        return (pairs >> (first_bits % 8).astype(np.uint16)) & (2**self.bits - 1)

    def _packed(self, planes: list[np.ndarray], runs: int) -> np.ndarray:
        """The words for `runs` runs of samples."""
        if self.bits == 10 and self.packing != PACKED and len(planes) == 3:
            return self._filled(planes).reshape(runs, -1)
        samples = interleaved(planes).reshape(runs, -1)
        if not self._shares_words:
            return samples << 4 if self.bits == 12 and self.packing == FILLED_HIGH else samples
        if self.packing != PACKED:
            samples = np.pad(samples, ((0, 0), (0, -samples.shape[1] % 3)))
            return self._filled(separated(samples.reshape(runs, -1, 3)))
        words = self._bytes_for(samples.shape[1]) // WORD
        samples = np.pad(samples, ((0, 0), (0, -samples.shape[1] % 4)))
        # Four samples are a whole number of bytes.
        fours = np.zeros((runs, samples.shape[1] // 4 + 1), "<u8")
        for at in range(4):
            fours[:, :-1] |= samples[:, at::4].astype(np.uint64) << (at * self.bits)
        stream = fours[..., None].view(np.uint8)[..., : self.bits // 2].reshape(runs, -1)
        return stream[:, : WORD * words].view("<u4")

    def _filled(self, thirds: Sequence[np.ndarray]) -> np.ndarray:
        top, *others = thirds if self.from_top else thirds[::-1]
        words = top.astype(np.uint32)
        for third in others:
            words <<= 10
            words |= third
        return np.left_shift(words, min(self._shifts), out=words)


def aligned(size: int) -> int:
    """Rounded up to a whole number of words."""
    return -(-size // WORD) * WORD
