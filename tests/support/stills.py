"""Stills made and judged by other code than ours: OpenImageIO, and DPX a sample at a time."""

import struct

import numpy as np
import OpenImageIO as oiio

from ofr_sdk.media.frames import views_of
from ofr_sdk.media.reading.images import SequenceSource


def ramp(height=48, width=64):
    y, x = np.mgrid[:height, :width]
    return np.dstack([0.1 + y / 60, 0.1 + x / 80, 0.5 + 0 * x]).astype("f4")


def noise(bits, height, width, channels, seed=0):
    return np.random.default_rng(seed).integers(2**bits, size=(height, width, channels), dtype="u2")


def save(path, pixels, kind="uint16", **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], kind)
    for name, value in attributes.items():
        spec[name.replace("__", ":")] = value
    output = oiio.ImageOutput.create(str(path))
    assert output.open(str(path), spec) and output.write_image(pixels.copy())
    output.close()
    return path


def shown(path):
    """Floats, turned as the file says that they should be seen."""
    return oiio.ImageBufAlgo.reorient(oiio.ImageBuf(str(path))).get_pixels(oiio.FLOAT)


def attributes(path):
    return {a.name: a.value for a in oiio.ImageBuf(str(path)).spec().extra_attribs}


def planes(path):
    """Our own reading of a still."""
    return views_of(next(SequenceSource(path).frames()))


def read(path):
    return np.dstack(planes(path))


def packed(runs, bits, packing, order, from_bottom):
    """Each run of samples as bytes, as SMPTE ST 268 lays them out."""
    for run in map(np.ndarray.tolist, runs):
        if bits in (8, 16) or (bits == 12 and packing):
            shift = 4 if (bits, packing) == (12, 1) else 0
            yield np.array([v << shift for v in run], f"{order}u{-(-bits // 8)}").tobytes()
            continue
        if packing:
            run += [0] * (-len(run) % 3)
            shifts = [s + 2 * (packing == 1) for s in (0, 10, 20)[:: 1 if from_bottom else -1]]
            threes = (run[at : at + 3] for at in range(0, len(run), 3))
            words = [sum(v << s for v, s in zip(three, shifts, strict=True)) for three in threes]
        else:
            stream = sum(value << (bits * at) for at, value in enumerate(run))
            words = [stream >> at & 0xFFFFFFFF for at in range(0, bits * len(run), 32)]
        yield np.array(words, f"{order}u4").tobytes()


def dpx(
    path,
    elements,
    bits,
    packing=1,
    order=">",
    rows="aligned",
    padding=0,
    tail=0,
    creator=b"",
    width=0,
):
    """`elements` maps descriptors to (h, w, n) samples. `rows` may also be "run on"."""
    header, body = bytearray(2048), b""
    height, samples_wide = next(iter(elements.values())).shape[:2]
    header[160 : 160 + len(creator)] = creator
    header[1920:1924] = b"\xff" * 4
    struct.pack_into(order + "HII", header, 770, len(elements), width or samples_wide, height)
    for number, (descriptor, pixels) in enumerate(elements.items()):
        fields = descriptor, 2, 6, bits, packing, 0, 2048 + len(body), padding
        struct.pack_into(order + "4BHHII", header, 800 + 72 * number, *fields)
        runs = pixels.reshape(1 if rows == "run on" else height, -1)
        for run in packed(runs, bits, packing, order, pixels.shape[2] == 1):
            body += run + bytes((-len(run) % 4) * (rows == "aligned") + padding)
    fields = 0x53445058, 2048, b"V2.0", 2048 + len(body) + tail
    struct.pack_into(order + "II8sI", header, 0, *fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + body + bytes(tail))
    return path


def cineon(path, pixels, order=">", orientation=0):
    header, (height, width, channels) = bytearray(2048), pixels.shape
    struct.pack_into(order + "5I4x8s", header, 0, 0x802A5FD7, 2048, 1024, 1024, 0, b"V4.5")
    header[192:194], header[681] = (orientation, channels), 5
    for at in range(channels):
        struct.pack_into(order + "xBBxII", header, 196 + 28 * at, at + 1, 10, width, height)
    struct.pack_into(order + "f", header, 1072, 18)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + b"".join(packed(pixels.reshape(height, -1), 10, 1, order, False)))
    return path


def patch(path, code, at, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(("<" if data[0] == ord("X") else ">") + code, data, at, *values)
    path.write_bytes(data)
    return path
