"""A sweep as a grid of coloured cells."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from detpost.evaluate.report import figure_text
from detpost.plot.figures import literal, save_chart
from detpost.sweep.grid import STAGE
from detpost.sweep.report import value_text
from detpost.sweep.trials import Sweep

_MOST_WRITTEN = 30
"""With more rows or columns than this, the cells are too small for their figures."""

Values = tuple[tuple[str, str], ...]


def plot_heat_map(sweep: Sweep, path: str | Path) -> None:
    """Each setting's last option picks its column, and its other options its row."""
    trials = [trial for trial in sweep.trials if trial.setting.values] or sweep.trials
    rows: dict[Values, int] = {}
    columns: dict[Values, int] = {}
    places = []
    for trial in trials:
        values = tuple((key, value_text(value)) for key, value in trial.setting.values.items())
        cut = len(values) - any(key != STAGE for key, _ in values)
        row, column = values[:cut], values[cut:]
        places.append((rows.setdefault(row, len(rows)), columns.setdefault(column, len(columns))))
    cells = np.full((len(rows), len(columns)), np.nan)
    cells[tuple(zip(*places, strict=True))] = [trial.value for trial in trials]

    height, width = np.minimum(cells.shape, _MOST_WRITTEN)
    figure = Figure(figsize=(max(3.5 + 0.85 * width, 7), 2.2 + 0.45 * height), layout="constrained")
    axes = figure.subplots()
    colours = "viridis_r" if sweep.figure in sweep.score.errors else "viridis"
    image = axes.imshow(cells, cmap=colours, aspect="auto")
    figure.colorbar(image, label=sweep.figure)
    for axis, entries in ((axes.xaxis, columns), (axes.yaxis, rows)):
        title, ticks = _axis_text(list(entries), narrow=entries is columns)
        every = 1 + (len(ticks) - 1) // _MOST_WRITTEN
        axis.set_ticks(range(0, len(ticks), every), ticks[::every], fontsize=9)
        axis.set_label_text(title)
    for trial, (y, x) in zip(trials, places, strict=True):
        if max(cells.shape) <= _MOST_WRITTEN:
            red, green, *_ = image.to_rgba(cells)[y, x]
            ink = "black" if red + 2 * green > 1.3 or np.isnan(trial.value) else "white"
            text = figure_text(trial.value) + ("" if trial.worse else "*")
            axes.text(x, y, text, ha="center", va="center", color=ink, fontsize=9)
        if trial is sweep.best:
            frame = Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color="red", lw=2, zorder=3)
            axes.add_patch(frame).set_clip_on(False)
    axes.set_title(
        f"{sweep.figure}: best {figure_text(sweep.best.value)} (framed), as given "
        f"{figure_text(sweep.given.value)}\n* within noise of the best",
        fontsize=10,
    )
    save_chart(figure, path)


def _axis_text(entries: list[Values], narrow: bool) -> tuple[str, list[str]]:
    """The keys go in the title if all ticks share them, and else beside their values."""
    keys = {tuple(key for key, _ in entry) for entry in entries}
    if len(keys) == 1:
        return ", ".join(*keys), [literal(", ".join(v for _, v in entry)) for entry in entries]
    ticks = [", ".join(f"{k.partition('.')[2]} {v}".strip() for k, v in e) for e in entries]
    return "", [literal(re.sub("(?<=_)| ", "\n", tick) if narrow else tick) for tick in ticks]
