"""A confusion matrix as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from detpost.evaluate.analysis.confusion import Confusion
from detpost.plot.figures import literal, save_chart

_MOST_SHOWN, _MOST_WITH_COUNTS, _LONGEST_NAME = 100, 30, 24


def plot_confusion(confusion: Confusion, path: str | Path) -> None:
    """Each cell is coloured by its share of the row. Of many classes, the most frequent."""
    matrix, names = confusion.matrix, list(confusion.classes.values())
    totals = (matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_SHOWN])
    cells = np.ix_(*[np.append(shown, len(names))] * 2)
    shares = (matrix / matrix.sum(axis=1, keepdims=True).clip(1))[cells]
    with_counts = len(shown) <= _MOST_WITH_COUNTS

    side = 4 + (0.35 if with_counts else 0.13) * len(shown)
    figure = Figure(figsize=(side + 1.5, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the row", shrink=0.6)
    ticks, labels = range(len(shares)), [literal(names[c][:_LONGEST_NAME]) for c in shown]
    size = 9 if with_counts else 7
    axes.set_xticks(ticks, [*labels, "(missed)"], rotation=90, fontsize=size)
    axes.set_yticks(ticks, [*labels, "(background)"], fontsize=size)
    title = f"IoU {confusion.iou_threshold:g}, scores from {confusion.score_threshold:g}"
    title += f", {len(shown)} of {len(names):,} classes" * (len(shown) < len(names))
    axes.set(xlabel="detected", ylabel="true", title=title)
    counts = matrix[cells]
    for row, column in np.argwhere(counts) if with_counts else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    save_chart(figure, path)
