"""The one thing in a NUT header that PyAV cannot write: the shape of a pixel."""

from __future__ import annotations

from fractions import Fraction

_STREAM_START = bytes.fromhex("4e5311405bf2f9db")
_UNSTATED = bytes(3)  # how a picture stream's header ends: the two sides, then a colour space
_POLYNOMIAL = 0x104C11DB7


def with_pixel_shape(header: bytes, shape: Fraction) -> bytes:
    """`header`, whose first stream is an uncompressed picture, with that stream's pixel shape."""
    before, start, rest = header.partition(_STREAM_START)
    size = rest[0]  # so short a header's length is one byte
    fields = rest[1 : 1 + size - 4]
    if not fields.endswith(_UNSTATED):
        return header
    fields = fields[:-3] + _number(shape.numerator) + _number(shape.denominator) + bytes(1)
    checked = fields + _checksum(fields).to_bytes(4)
    return before + start + _number(len(checked)) + checked + rest[1 + size :]


def _number(value: int) -> bytes:
    """Seven bits to a byte, with the top bit set on all but the last."""
    shifts = range(max(value.bit_length() - 1, 0) // 7 * 7, -1, -7)
    return bytes(value >> shift & 0x7F | 0x80 * (shift > 0) for shift in shifts)


def _checksum(data: bytes) -> int:
    register = 0
    for byte in data:
        register ^= byte << 24
        for _ in range(8):
            register = register << 1 ^ _POLYNOMIAL * (register >> 31)
    return register
