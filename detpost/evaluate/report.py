"""Scores and differences as text for a person."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from detpost.base.formatting import listing, table
from detpost.detections import Detections
from detpost.evaluate.analysis.bootstrap import PairedDifference
from detpost.evaluate.analysis.confusion import Confusion
from detpost.evaluate.analysis.errors import KINDS, ErrorAnalysis
from detpost.evaluate.metrics.scoring import UNDEFINED, Score

if TYPE_CHECKING:
    from detpost.evaluate.difference.compare import Difference

_EXAMPLES, _CLASSES_IN_A_ROW, _MISTAKES = 5, 12, 25


def figure_text(value: float) -> str:
    if value == UNDEFINED or np.isnan(value):
        return "n/a"
    return f"{value:.3f}" if value >= 10 else f"{value:.4f}"


def score_report(score: Score) -> str:
    """The classes first, so that the figures are still on the screen at the end."""
    summary = score.to_dict()
    parts = []
    if score.class_figures and len(score.classes) > 1:
        counts = ("label", "name", "objects", "detections")
        rows = [
            [
                *(str(entry[key]) for key in counts),
                *(figure_text(entry[f]) for f in score.class_figures),
            ]
            for entry in summary["per_class"]
        ]
        parts.append(table([[*counts, *score.class_figures], *rows], "><>"))
    figures = [[name, figure_text(summary[name]), text] for name, text in score.figures.items()]
    heading = (
        f"metric: {score.metric}, images: {score.image_count:,}, objects: {score.positives.sum():,}"
    )
    return "\n\n".join([*parts, f"{heading}\n{table(figures, '<><')}"])


def errors_report(analysis: ErrorAnalysis) -> str:
    rows = [
        [name.replace("_", " "), f"{count:,}", f"{gain:+.4f}", KINDS[name]]
        for name, (count, gain) in analysis.kinds.items()
    ]
    heading = f"Errors at IoU {analysis.threshold:g}, from an AP of {analysis.ap:.4f}"
    return f"{heading}\n{table([['error', 'count', 'AP if mended', ''], *rows], '<>><')}"


def confusion_report(confusion: Confusion) -> str:
    """The matrix, or the classes most often confused if it is too wide for a screen."""
    names, matrix = list(confusion.classes.values()), confusion.matrix
    true, detected = [*names, "(background)"], [*names, "(missed)"]
    heading = (
        f"Confusion at IoU {confusion.iou_threshold:g}, "
        f"of scores from {confusion.score_threshold:g}"
    )
    if len(names) <= _CLASSES_IN_A_ROW:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(true, matrix, strict=True)]
        lines = table([["true \\ detected", *detected], *rows], "<>")
        return f"{heading}\n{lines}"
    mistakes = (matrix - np.diag(matrix.diagonal()))[:-1, :-1]
    cells = np.argwhere(mistakes)
    cells = cells[np.argsort(-mistakes[tuple(cells.T)], kind="stable")[:_MISTAKES]]
    rows = [[true[i], detected[j], f"{matrix[i, j]:,}"] for i, j in cells.tolist()]
    heading += (
        f"\n{matrix.trace():,} right, {mistakes.sum():,} in another class, "
        f"{matrix[-1].sum():,} on the background, {matrix[:, -1].sum():,} missed"
    )
    return f"{heading}\n{table([['true', 'detected', 'count'], *rows], '<<>')}"


def interval_texts(difference: float, margin: float) -> list[str]:
    """A difference, and its interval."""
    if np.isnan(difference):
        return ["n/a", "n/a"]
    interval = f"[{difference - margin:+.4f}, {difference + margin:+.4f}]"
    return [f"{difference:+.4f}", "n/a" if np.isnan(margin) else interval]


def paired_report(paired: PairedDifference) -> str:
    changes = [(paired.classes[label], change) for label, change in paired.by_class.items()]
    rows = [
        [
            name,
            figure_text(change.a),
            figure_text(change.b),
            *interval_texts(change.difference, change.margin),
            "more than noise" if change.significant else "",
        ]
        for name, change in [*changes * (len(changes) > 1), ("overall", paired.overall)]
    ]
    lines = table([[paired.figure, "A", "B", "A - B", "interval", ""], *rows], "<>>>><")
    return (
        f"{lines}\nPaired bootstrap over the images, {paired.resampling.resamples:,} resamples; "
        f"each interval holds by itself at {100 * paired.resampling.confidence:g}%."
    )


def difference_report(difference: Difference) -> str:
    summary = difference.to_dict()
    parts = [
        f"{summary['matched']:,} matched, {summary['only_a']:,} only in A, "
        f"{summary['only_b']:,} only in B, on {difference.a.image_count:,} images"
    ]
    if summary["matched"]:
        keys = ("median", "max", "tolerance")
        rows = [
            [name, *(f"{summary[name][key]:.3g}" for key in keys), f"{summary[name]['beyond']:,}"]
            for name in difference.deviations
        ]
        parts.append(table([["difference", *keys, "beyond"], *rows], "<>"))
    if examples := _examples(difference):
        parts.append(table([["", "image", "label", "score", "box or pose"], *examples], "<<>><"))
    notes = [
        f"Only {side} lists the images {listing(ids)}."
        for side, ids in zip("AB", difference.lone_images, strict=True)
        if ids
    ]
    notes += [f"Systematic {cause}" for cause in difference.causes]
    notes.append("The results agree." if difference.agree else "The results differ.")
    return "\n\n".join([*parts, "\n".join(notes)])


def _examples(difference: Difference) -> list[list[str]]:
    """The worst pair of each kind, and the best scored of the detections without a partner."""
    sides = {"A": difference.a, "B": difference.b}
    rows = []
    for name, deviation in difference.deviations.items():
        if deviation.beyond:
            for (side, detections), partners in zip(
                sides.items(), difference.partners, strict=True
            ):
                rows.append(
                    [
                        f"worst {name}, {side}",
                        *_row(detections, partners[deviation.values.argmax()]),
                    ]
                )
    for (side, detections), lone in zip(sides.items(), difference.unmatched, strict=True):
        best = lone[np.argsort(-detections.scores[lone], kind="stable")[:_EXAMPLES]]
        rows += [[f"only in {side}", *_row(detections, row)] for row in best]
    return rows


def _row(detections: Detections, row: Any) -> list[str]:
    values = (detections.poses if detections.boxes is None else detections.boxes)[row]
    image = detections.image_ids[detections.image_index[row]]
    shape = " ".join(f"{value:.6g}" for value in values)
    return [str(image), str(detections.labels[row]), f"{detections.scores[row]:.4f}", shape]
