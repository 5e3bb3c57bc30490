"""A result as a table in a notebook."""

from html import escape

from detpost.detections.fields import BOX_COLUMNS, POSE_COLUMNS, RECORD
from detpost.detections.masks import areas
from detpost.detections.table import DetectionTable

_ROWS, _CHARACTERS = 10, 40


def html_table(detections: DetectionTable) -> str:
    """The first rows, under the result's summary."""
    shown = detections[:_ROWS].numpy()
    columns = {"image": shown.image_ids[shown.image_index], "score": shown.scores}
    columns["label"] = shown.labels
    if shown.class_names is not None:
        columns["class"] = shown.label_names()
    if shown.boxes is not None:
        columns |= zip(BOX_COLUMNS[shown.box_format], shown.boxes.T, strict=True)
    if shown.poses is not None:
        columns |= zip(POSE_COLUMNS, shown.poses.T, strict=True)
    if shown.keypoints is not None:
        columns["keypoints"] = shown.keypoints.any(axis=2).sum(axis=1)
    if shown.masks is not None:
        columns["mask pixels"] = areas(shown.masks)
    named = [*columns.items(), *(each for each in shown.row_extras.items() if each[0] != RECORD)]
    rows = ["".join(f"<th>{_cell(name)}</th>" for name, _ in named)]
    for values in zip(*(column for _, column in named), strict=True):
        rows.append("".join(f"<td>{_cell(value)}</td>" for value in values))
    if more := len(detections) - len(shown):
        rows.append(f'<td colspan="{len(named)}">and {more:,} more</td>')
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><caption>{escape(repr(detections)[1:-1])}</caption>{body}</table>"


def _cell(value: object) -> str:
    if shape := getattr(value, "shape", ()):
        return " × ".join(map(str, shape)) + " values"
    value = value.item() if hasattr(value, "item") else value
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return escape(text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 1] + "…")
