"""The ffmpeg and ffprobe programs, as makers of files and as independent judges of ours."""

import json
import subprocess
from pathlib import Path

import numpy as np


def ffmpeg(*arguments, given=""):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    done = subprocess.run(command, input=given.encode(), capture_output=True, check=False)
    assert not done.returncode, done.stderr.decode(errors="replace")
    return done.stdout


def make(path, *arguments, size="160x120", rate=24, frames=6, sound=None):
    """A moving test picture, with a tone if `sound` names its codec."""
    inputs = ["-f", "lavfi", "-i", f"testsrc2=s={size}:r={rate},trim=end_frame={frames}"]
    if sound:
        inputs += ["-f", "lavfi", "-i", "sine=r=48000:d=0.5", "-c:a", sound]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    ffmpeg(*inputs, *arguments, path)
    return path


def frame_files(folder):
    """A folder's pictures, in the order of their numbers."""
    files = [p for p in folder.iterdir() if p.suffix.lower() in CODECS and p.name[0] != "."]
    return sorted(files, key=lambda path: (len(path.name), path.name))


CODECS = {".dpx": "dpx", ".tif": "tiff", ".tiff": "tiff", ".png": "png", ".exr": "exr"}


def samples(path, pixel_format=None):
    """Every frame's bytes, as stored unless a format is named."""
    inputs = ["-noautorotate", "-i", f"file:{path}"]
    listing = ""
    if Path(path).is_dir():
        names = [str(file).replace("'", r"'\''") for file in frame_files(path)]
        listing = "".join(f"file 'file:{name}'\noption pattern_type none\n" for name in names)
        inputs = ["-f", "concat", "-safe", "0", "-protocol_whitelist", "file,pipe", "-i", "-"]
    wanted = ["-pix_fmt", pixel_format] if pixel_format else []
    return ffmpeg(
        *inputs,
        "-map",
        "0:V:0",
        "-fps_mode",
        "passthrough",
        *wanted,
        "-f",
        "rawvideo",
        "-",
        given=listing,
    )


def pictures(path, pixel_format="gray", shape=(120, 160)):
    depth = "<u2" if pixel_format.endswith("le") else "u1"
    return np.frombuffer(samples(path, pixel_format), depth).reshape(-1, *shape)


def sound(path, track=0):
    return ffmpeg("-i", f"file:{path}", "-map", f"0:a:{track}", "-f", "s32le", "-")


class Probe:
    def __init__(self, path):
        shown = ("-show_" + part for part in ("streams", "format", "chapters", "frames", "packets"))
        command = ["ffprobe", "-v", "error", "-of", "json", "-show_data_hash", "md5", *shown]
        done = subprocess.run([*command, f"file:{path}"], capture_output=True, check=True)
        assert not done.stderr
        found = json.loads(done.stdout)
        self.streams, self.chapters, self.format = (
            found[k] for k in ("streams", "chapters", "format")
        )
        self._items = found["packets_and_frames"]
        self.video = next(s for s in self.streams if s["codec_type"] == "video")
        self.others = [s for s in self.streams if s is not self.video and s["codec_type"] != "data"]
        self.frames = self._of(self.video, "frame")
        self.times = [float(f.get("best_effort_timestamp_time", "nan")) for f in self.frames]

    def packets(self, stream):
        return self._of(stream, "packet")

    def tag(self, name):
        tags = (holder.get("tags", {}) for holder in (*self.streams, self.format))
        return next((v for each in tags for k, v in each.items() if k.lower() == name), None)

    def _of(self, stream, kind):
        return [
            i for i in self._items if (i["type"], i.get("stream_index")) == (kind, stream["index"])
        ]
