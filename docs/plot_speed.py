"""Draw speed.svg: python docs/plot_speed.py ROWS.json, with rows from `ofr bench cli --json`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

rows = [row for row in json.loads(Path(sys.argv[1]).read_text()) if row["suite"] == "cli"]
films = list(dict.fromkeys(row["film"] for row in rows))
plt.rcParams["svg.fonttype"] = "none"
figure, panels = plt.subplots(1, len(films), figsize=(9, 2.2), layout="constrained")
for panel, film in zip(panels, films, strict=True):
    rates = {row["what"]: row["fps"] for row in rows if row["film"] == film}
    colours = ["grey" if name == "peer" else "tab:blue" for name in rates]
    panel.barh(list(rates), list(rates.values()), color=colours)
    panel.invert_yaxis()
    panel.set_title(film, fontsize=10)
    panel.set_xlabel("frames a second")
figure.savefig(Path(__file__).with_name("speed.svg"), metadata={"Date": None})
