"""Restoration as one step of a PyAV pipeline: decode, crop off the film's edges, restore, encode.

    python pyav_pipeline.py overscan.mkv cropped.mkv --border 32

Only the picture is written. `Restorer.restore_file` carries sound and metadata as well.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import av
import av.filter

from ofr_sdk import Restorer


def cropped(stream: av.VideoStream, border: int) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    crop = graph.add("crop", f"iw-{2 * border}:ih-{2 * border}")
    graph.link_nodes(graph.add_buffer(template=stream), crop, graph.add("buffersink"))
    for frame in stream.container.decode(stream):
        graph.vpush(frame)
        yield graph.vpull()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--border", type=int, default=16)
    args = parser.parse_args()

    with (
        av.open(str(args.source.absolute())) as source,
        args.output.open("xb") as file,
        av.open(file, "w", format="matroska") as output,
    ):
        picture = source.streams.video[0]
        stream = output.add_stream("ffv1", picture.guessed_rate, {"level": "3", "g": "1"})
        encoder = stream.codec_context
        for frame in Restorer().process(cropped(picture, args.border)):
            if not encoder.is_open:  # a new stream inherits nothing, and would rescale the frames
                encoder.pix_fmt = frame.format.name
                for name in "width", "height", "time_base", "colorspace", "color_range":
                    setattr(encoder, name, getattr(frame, name))
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


if __name__ == "__main__":
    main()
