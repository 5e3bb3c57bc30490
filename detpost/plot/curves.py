"""The curves behind a score: precision against recall for boxes, accuracy for poses."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError
from detpost.evaluate.metrics.bop import FRACTIONS, BopScore
from detpost.evaluate.metrics.poses import AUC_LIMIT, PoseScore
from detpost.evaluate.metrics.precision import PrecisionScore, precision_at
from detpost.evaluate.metrics.protocols import TRUE_POSITIVE
from detpost.evaluate.metrics.scoring import Score
from detpost.plot.figures import literal, save_chart

_NAMED_CLASSES = 10
_RECALL = np.linspace(0, 1, 501)


def plot_curves(score: Score, path: str | Path) -> None:
    """Write the chart that suits the metric, in the format that the extension names."""
    if isinstance(score, PrecisionScore) and score.metric != "proposals":
        figure = Figure(figsize=(12, 5), layout="constrained")
        _precision_against_recall(score, *figure.subplots(1, 2))
    else:
        figure = Figure(figsize=(7, 5), layout="constrained")
        if isinstance(score, PoseScore):
            _accuracy_against_error(score, figure.subplots())
        elif isinstance(score, BopScore):
            _recall_against_threshold(score, figure.subplots())
        elif isinstance(score, PrecisionScore):
            _recall_against_iou(score, figure.subplots())
        else:
            raise ConfigError(f"--plot has no curves for the {score.metric} metric.")
    for axes in figure.axes:
        axes.set_ylim(0, 1.02)
        axes.margins(x=0)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    save_chart(figure, path)


def _precision_against_recall(score: PrecisionScore, overall: Axes, by_class: Axes) -> None:
    _, outcomes, offsets, positives = score.ranking(score.protocol.figures["AP"])
    present = np.flatnonzero(positives)
    present = present[np.argsort(-positives[present], kind="stable")]

    def curves(level: int) -> list[Array]:
        row = outcomes[level]
        return [
            precision_at(_RECALL, row[offsets[c] : offsets[c + 1]], positives[c]) for c in present
        ]

    thresholds = score.protocol.thresholds
    overall.set(title=f"Mean of {len(present)} classes: AP {score['AP']:.4f}")
    by_class.set(title=f"Each class at IoU {thresholds[0]:g}")
    for axes in (overall, by_class):
        axes.set(xlabel="recall", ylabel="precision")
    if not len(present):
        return
    for level in (0, 5, 8) if len(thresholds) > 1 else (0,):
        overall.plot(_RECALL, np.mean(curves(level), axis=0), label=f"IoU {thresholds[level]:.2f}")
    overall.legend(frameon=False)

    names, each = list(score.classes.values()), curves(0)
    for values in each[_NAMED_CLASSES:]:
        by_class.plot(_RECALL, values, color="0.88", linewidth=0.6)
    lines = [by_class.plot(_RECALL, values)[0] for values in each[:_NAMED_CLASSES]]
    labels = [literal(f"{names[c]} ({positives[c]})") for c in present[:_NAMED_CLASSES]]
    title = "class (objects)"
    by_class.legend(
        lines, labels, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )


def _recall_against_iou(score: PrecisionScore, axes: Axes) -> None:
    for name, figure in score.protocol.figures.items():
        if name.startswith("AR"):
            _, outcomes, _, positives = score.ranking(figure)
            recall = (outcomes == TRUE_POSITIVE).sum(axis=1) / max(positives.sum(), 1)
            label = f"{figure.cap} proposals: AR {score[name]:.4f}"
            axes.plot(score.protocol.thresholds, recall, marker=".", label=label)
    axes.set(xlabel="IoU threshold", ylabel="recall", title="Proposal recall")
    axes.legend(frameon=False)


def _recall_against_threshold(score: BopScore, axes: Axes) -> None:
    for name in ("AR_VSD", "AR_MSSD", "AR_MSPD"):
        if name in score.figures:
            label = f"{name.removeprefix('AR_')}: AR {score[name]:.4f}"
            axes.plot(FRACTIONS, score.hits[name].mean(axis=0), marker=".", label=label)
    unit = "threshold: diameters for MSSD, hundreds of pixels for MSPD"
    axes.set(xlabel=unit, ylabel="recall", title="BOP recall")
    axes.legend(frameon=False, loc="lower right")


def _accuracy_against_error(score: PoseScore, axes: Axes) -> None:
    limits = np.linspace(0, AUC_LIMIT, 501)
    for name, distances in score.distances.items():
        if name != "rotation":
            within = np.searchsorted(np.sort(distances), limits, "right")
            axes.plot(limits, within / max(len(distances), 1), label=name)
    axes.set(xlabel="error in metres", ylabel="share of objects within it", title="Pose accuracy")
    axes.legend(frameon=False, loc="lower right")
