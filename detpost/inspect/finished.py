"""Recognising the rows of an export that has its own NMS."""

import numpy as np

from detpost.base.arrays import Array
from detpost.inspect.clues import Match, are_corners, is_named, is_whole, likeliest, rows_of, within
from detpost.ops.stage import Arrays

_BOX = ("x1", "y1", "x2", "y2")
_LAYOUTS = {
    "YOLOv10 and later": (*_BOX, "score", "label"),
    "MXNet and Paddle": ("label", "score", *_BOX),
    "YOLOv7": ("image", *_BOX, "label", "score"),
    "Caffe and OpenVINO": ("image", "label", "score", *_BOX),
}
_MOST_IMAGES = 1024
"""In one batch. A larger whole number is more likely a coordinate."""


def counted_rows(arrays: Arrays, known: Arrays) -> Match | None:
    """Boxes, scores and labels beside the number of rows that are in use."""
    counts = next((name for name in arrays if is_named(name, "num_dets")), None)
    tables = [name for name, array in arrays.items() if array.ndim == 3 and array.shape[2] == 4]
    if not tables:
        return None
    boxes = tables[0]
    images, rows = arrays[boxes].shape[:2]
    if counts is None:
        singles = [n for n, a in arrays.items() if a.shape in ((images,), (images, 1))]
        counts = next((n for n in singles if len(arrays) == 4 and is_whole(arrays[n])), None)
    if counts is None or arrays[counts].size != images:
        return None
    beside = [n for n, a in arrays.items() if a.shape in ((images, rows), (images, rows, 1))]
    beside = [name for name in beside if name != counts]
    labels = likeliest([name for name in beside if is_whole(arrays[name])], "labels")
    scores = likeliest([n for n in beside if n != labels and within(arrays[n], 0, 1)], "scores")
    if scores is None:
        return None
    inputs = {"boxes": boxes, "scores": scores, "num_dets": counts}
    match = Match("end_to_end", "an export with its own NMS", inputs)
    match.inputs |= {"labels": labels} if labels else {}
    if _guess_space(match, arrays[boxes]):
        match.guess(
            "the columns are y1, x1, y2, x2, as in TensorFlow, which no value shows.",
            columns=["y1", "x1", "y2", "x2"],
        )
    else:
        match.guess("the columns are x1, y1, x2, y2.", columns=list(_BOX))
    return match


def whole_rows(arrays: Arrays, known: Arrays) -> Match | None:
    """One table with a box, a score and a label in each row. Exactly one layout must fit."""
    name = max(arrays, key=lambda name: arrays[name].size, default="")
    if not name or arrays[name].ndim < 2 or arrays[name].shape[-1] not in (6, 7):
        return None
    rows = rows_of(arrays[name])
    used = rows[rows.any(axis=1) & ~(rows[:, :2] == -1).all(axis=1)]
    fitting = [origin for origin, columns in _LAYOUTS.items() if _fits(used, columns)]
    if len(fitting) != 1:
        return None
    columns = _LAYOUTS[fitting[0]]
    if arrays[name].ndim == 2 and columns == (*_BOX, "score", "label") and len(used) == len(rows):
        return None  # plain decoded boxes, which may still need suppression
    match = Match("end_to_end", "an export with its own NMS", {"boxes": name})
    match.guess(f"the columns are {', '.join(columns)}, as in {fitting[0]}.", columns=list(columns))
    counts = [other for other in arrays if other != name and is_named(other, "num_dets")]
    match.inputs |= {"num_dets": counts[0]} if counts else {}
    _guess_space(match, used[:, columns.index("x1") :][:, :4])
    return match


def _fits(rows: Array, columns: tuple[str, ...]) -> bool:
    if rows.shape[1] != len(columns):
        return False
    boxes = rows[:, columns.index("x1") :][:, :4]
    values = dict(zip(columns, rows[boxes.any(axis=1)].T, strict=True))
    image = values.get("image", np.zeros(0))
    return (
        are_corners(boxes)
        and within(values["score"], 0, 1)
        and is_whole(values["label"])
        and is_whole(image)
        and within(image, -1, _MOST_IMAGES)
    )


def _guess_space(match: Match, boxes: Array) -> bool:
    if unit := within(boxes, -0.5, 1.5):
        match.guess("the boxes are in 0..1.", space="unit")
    return unit
