"""One self-contained HTML page about a job."""

from __future__ import annotations

import base64
import heapq
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ofr_sdk.jobs.evidence import STILLS, still_files
from ofr_sdk.media.reel import Reel

COLUMNS, HEIGHT = 1000, 100  # of the timeline's drawing
_UNSET = ("None", "False", "[0, None]")
Row = dict[str, Any]


def write_report(path: Path, record: Row, stills: Path, reel: Reel) -> None:
    frames = record["frames"]
    ranked = heapq.nlargest(STILLS, frames, key=lambda row: (row["change"], -row["index"]))
    areas = np.array([row["repaired_area"] for row in frames])
    # What the flicker correction does to mid-grey.
    shifts = np.array(
        [abs((row["flicker_gain"] - 1) / 2 + row["flicker_offset"]) for row in frames]
    )
    shape = float(reel.pixel_shape or 1) * reel.width / reel.height
    page = Template(Path(__file__).with_name("report.html").read_text("utf-8")).substitute(
        title=escape(Path(record["source"]["path"]).name),
        summary=f"{len(frames)} frames in {len(record['cuts']) + 1} "
        f"shot{'s' * bool(record['cuts'])}. On average {areas.mean():.2%} of a frame was repaired.",
        notes="".join(f"<li>{escape(note)}</li>" for note in record["notes"]),
        damage=_chart("Area repaired", areas, record, ranked),
        flicker=_chart("Flicker correction at mid-grey", shifts, record, []),
        stills="".join(_slider(row, stills, shape) for row in ranked),
        facts="".join(
            f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>"
            for name, value in _facts(record).items()
        ),
    )
    path.write_text(page, "utf-8", errors="replace")


def _chart(name: str, values: np.ndarray, record: Row, marked: list[Row]) -> str:
    first, last = record["frames"][0], record["frames"][-1]
    # Where frames share a column it shows their worst, so that one blotch is never averaged away.
    edges = np.linspace(0, len(values), min(len(values), COLUMNS) + 1).astype(int)
    peaks = np.maximum.reduceat(values, edges[:-1])
    heights = HEIGHT * (1 - peaks / (values.max() or 1))
    unit = COLUMNS / len(values)
    steps = "".join(f"V{y:.1f}H{x * unit:.1f}" for x, y in zip(edges[1:], heights, strict=True))
    cuts = "".join(f"M{(cut - first['index']) * unit:.1f} 0V{HEIGHT}" for cut in record["cuts"])
    links = "".join(
        f'<a href="#frame-{row["index"]}" title="Frame {row["index"]}" '
        f'style="left:{(row["index"] - first["index"] + 0.5) / len(values):.2%}"></a>'
        for row in marked
    )
    return (
        f'<figure class="chart"><figcaption>{name}<span>peak {values.max():.2%}</span></figcaption>'
        f'<svg viewBox="0 0 {COLUMNS} {HEIGHT}" preserveAspectRatio="none" role="img" '
        f'aria-label="{name}"><path class="values" d="M0 {HEIGHT}{steps}V{HEIGHT}Z"/>'
        f'<path class="cuts" d="{cuts}"/></svg><nav>{links}</nav>'
        f"<footer><span>{_when(first)}</span><span>{_when(last)}</span></footer></figure>"
    )


def _slider(row: Row, stills: Path, shape: float) -> str:
    before, after = (
        "data:image/jpeg;base64," + base64.b64encode(file.read_bytes()).decode()
        for file in still_files(stills, row["index"])
    )
    return (
        f'<figure id="frame-{row["index"]}"><div class="pair" style="aspect-ratio:{shape:.4f}">'
        f'<img alt="After" src="{after}"><img class="before" alt="Before" src="{before}">'
        f'<b>Before</b><b>After</b><input type="range" aria-label="Before and after" step="any">'
        f"</div><figcaption>{_when(row)}<span>{row['repaired_area']:.2%} repaired</span>"
        "</figcaption></figure>"
    )


def _when(row: Row) -> str:
    minutes, seconds = divmod(max(row["time"], 0), 60)
    return f"Frame {row['index']}, at {minutes:.0f}:{seconds:05.2f}"


def _facts(record: Row) -> dict[str, str]:
    def listed(values: Row) -> str:
        shown = (item for item in values.items() if str(item[1]) not in _UNSET)
        return ", ".join(f"{name} {value}" for name, value in shown)

    facts = {}
    for side in "source", "output":
        about = record[side]
        facts[side.title()] = about["path"]
        facts[f"{side.title()} picture"] = "{width}x{height} {pixel_format}, {rate} fps".format_map(
            about
        )
        facts[f"{side.title()} SHA-256"] = about["sha256"] or "not taken for a frame range"
    facts |= {f"Tag: {name}": value for name, value in record["source"]["tags"].items()}
    facts |= {name.title(): listed(record[name]) for name in ("engine", "settings", "versions")}
    return facts | {"Made": record["created"]}
