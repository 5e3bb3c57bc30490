"""Draws saved operator rows: `python -m benchmarks.chart ROWS.json... -o CHART.png`."""

import json
from pathlib import Path

import click
from matplotlib.figure import Figure

TITLES = {"cuda": "GPU", "cpu": "One CPU thread"}
# Timed beside a workload, but not other programs that do its job.
YARDSTICKS = {"decoded", "float32", "NumPy's sum"}


def draw(axes, rows):
    ours, places = [row["ms"] for row in rows], range(len(rows))
    theirs = [min(row["peers"].values()) for row in rows]
    axes.hlines(places, ours, theirs, color="0.8", zorder=1)
    axes.scatter(ours, places, color="#0b62a4", label="detpost")
    axes.scatter(theirs, places, color="#d9730d", marker="s", label="fastest peer in the same run")
    for place, own, peer in zip(places, ours, theirs, strict=True):
        axes.annotate(
            f"{peer / own:.0f}×", (peer, place), (7, 0), textcoords="offset points", va="center"
        )
    axes.set(xscale="log", xlabel="milliseconds", xlim=(min(ours) / 2, max(theirs) * 8))
    axes.set_yticks(places, [row["name"] for row in rows])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


@click.command(help=__doc__)
@click.argument("saved", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True)
@click.option("-o", "--output", required=True)
def main(saved, output):
    rows = [row for path in saved for row in json.loads(path.read_text())]
    rows = [row for row in rows if row["peers"].keys() - YARDSTICKS]
    devices = [device for device in TITLES if any(row["device"] == device for row in rows)]
    figure = Figure((5 * len(devices), 1 + len(rows) / len(devices) / 4.5), layout="constrained")
    for axes, device in zip(
        figure.subplots(1, len(devices), squeeze=False)[0], devices, strict=True
    ):
        draw(axes, [row for row in rows if row["device"] == device])
        axes.set_title(TITLES[device])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    main()
