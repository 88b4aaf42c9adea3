"""Writing made-up frames as a film."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from ofr_sdk.files import replacing


def write_film(path: Path, frames: Iterable[np.ndarray], pixels: str = "yuv420p") -> None:
    """Grey frames in 0..1 as FFV1 at 24 frames a second, toned so that there is chroma."""
    with replacing(path) as partial, av.open(str(partial.absolute()), "w") as container:
        stream = container.add_stream("ffv1", 24, {"level": "3", "g": "1"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        for index, grey in enumerate(frames):
            if not index:
                codec.height, codec.width = grey.shape
                codec.pix_fmt = pixels
            toned = (grey[..., None] * np.array([65535, 61000, 54000], np.float32)).astype(
                np.uint16
            )
            container.mux(stream.encode(av.VideoFrame.from_ndarray(toned, "rgb48le")))
        container.mux(stream.encode())
