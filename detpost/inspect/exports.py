"""Recognising one table of decoded rows that needs the `dense` stage."""

import math
from typing import Any

import numpy as np

from detpost.inspect.clues import (
    Match,
    are_corners,
    is_fraction,
    is_whole,
    lacks_objectness,
    table_of,
    within,
)
from detpost.ops.stage import Arrays

_MOST_QUERIES = 1000
"""More rows are the cells of grids, and need NMS."""


def extended_rows(arrays: Arrays, known: Arrays) -> Match | None:
    """A YOLO export whose rows end in mask coefficients or keypoints."""
    tables = [
        name for name, array in arrays.items() if array.ndim == 3 and min(array.shape[1:]) > 6
    ]
    prototypes = [name for name, array in arrays.items() if array.ndim == 4]
    if len(tables) != 1 or len(prototypes) > 1:
        return None
    (name,), shape = tables, arrays[tables[0]].shape
    layout = "columns" if shape[1] < shape[2] else "rows"
    table = table_of(known, name, -2 if layout == "columns" else -1)
    if len(table) < 8:
        return None
    scores = int(np.append(is_fraction(table[:, 4:]), False).argmin())
    finished = (
        layout == "rows" and scores and are_corners(table[:, :4]) and not (table[:, 5] % 1).any()
    )
    end = 6 if finished else 4 + scores
    options: dict[str, Any] = {"layout": layout, "boxes": f"{name}[:4]"}
    if finished:
        options |= {"scores": f"{name}[4]", "labels": f"{name}[5]"}
        options |= {"box": "corners", "iou_threshold": None}
    elif layout == "columns" and scores:
        options |= {"box": "centre_size", "iou_threshold": 0.7}
    else:
        return None
    if prototypes:
        sides = arrays[prototypes[0]].shape
        last = sides[1] == sides[2] != sides[3] and sides[3] < sides[1]
        first = table.shape[1] - sides[3 if last else 1]
        if not 4 < first <= end:
            return None
        match = Match("dense", "a YOLO segmentation export", {"prototypes": prototypes[0]}, options)
        match.options["mask_coefficients"] = f"{name}[{first}:]"
        match.last = [{"masks": {"channels_last": True} if last else {}}]
    else:
        first, count = end, (table.shape[1] - end) // 3
        if (
            count < 2
            or table.shape[1] != end + 3 * count
            or not is_fraction(table[:, end + 2 :: 3]).all()
        ):
            return None
        match = Match("dense", "a YOLO pose export", {}, options)
        match.guess(
            f"the last channels are {count} keypoints: every third lies in 0..1.",
            keypoints=f"{name}[{first}:]",
            keypoint_shape=[count, 3],
        )
    match.options.setdefault("scores", f"{name}[4:{first}]")
    if np.abs(table[:, :4]).max() < 2:
        match.guess("the boxes lie in 0..1.", space="unit")
        match.letterboxed = True
    return match


def centred_rows(arrays: Arrays, known: Arrays) -> Match | None:
    """Finished rows of cx, cy, w, h, score and label: RT-DETR's, or with an angle YOLO's."""
    name = _only_table(arrays)
    if name is None or arrays[name].shape[2] not in (6, 7):
        return None
    table = table_of(known, name, -1)
    table = table[table.any(axis=1)]
    if not len(table) or are_corners(table[:, :4]) or (table[:, 2:4] < 0).any():
        return None
    if not within(table[:, 4], 0, 1) or not is_whole(table[:, 5]):
        return None
    options: dict[str, Any] = {"layout": "rows", "boxes": f"{name}[:4]", "scores": f"{name}[4]"}
    options |= {"labels": f"{name}[5]", "box": "centre_size", "iou_threshold": None}
    if table.shape[1] == 7 and within(table[:, 6], -2 * math.pi, 2 * math.pi):
        match = Match("dense", "a YOLO export of oriented boxes that needs no NMS", {}, options)
        match.guess(
            "the columns are cx, cy, w, h, score, label and an angle in clockwise radians.",
            angles=f"{name}[6]",
            angle="cw_radians",
        )
    elif table.shape[1] == 6 and within(table[:, :4], 0, 1):
        match = Match("dense", "RT-DETR's export", {}, options)
        match.guess("the columns are cx, cy, w, h in 0..1, score and label.", space="unit")
    else:
        return None
    return match


def unit_rows(arrays: Arrays, known: Arrays) -> Match | None:
    """Centres and sizes in 0..1 and a score for each class: TensorFlow Lite's YOLO, or RT-DETR."""
    if (name := _only_table(arrays)) is None:
        return None
    channels, rows = sorted(arrays[name].shape[1:])
    layout = "rows" if arrays[name].shape[2] == channels else "columns"
    table = table_of(known, name, -1 if layout == "rows" else -2)
    if channels < 5 or len(table) < 20 or are_corners(table[:, :4]):
        return None
    if not within(table[:, :4], -0.5, 2) or (table[:, 2:4] < 0).any():
        return None
    if not is_fraction(table[:, 4:]).all():
        return None
    options: dict[str, Any] = {"layout": layout, "boxes": f"{name}[:4]", "box": "centre_size"}
    options |= {"scores": f"{name}[4:]", "space": "unit"}
    if layout == "rows" and rows <= _MOST_QUERIES:
        match = Match("dense", "RT-DETR's export", {}, options)
        match.guess(f"the {rows} rows are queries, which need no NMS.", iou_threshold=None)
        return match
    match = Match("dense", "a YOLO export with boxes in 0..1", {}, options, letterboxed=True)
    if layout == "rows" and not lacks_objectness(table[:, 4:], channels):
        match.guess(
            "an objectness comes before the classes, as in YOLOv5.",
            objectness=f"{name}[4]",
            scores=f"{name}[5:]",
            iou_threshold=0.45,
        )
    else:
        match.guess("the classes follow the box directly, as in YOLOv8.", iou_threshold=0.7)
    return match


def _only_table(arrays: Arrays) -> str | None:
    """The name of the one array (B, N, channels), if nothing else is of any size."""
    large = [name for name, array in arrays.items() if array.ndim > 2 or array.size > 256]
    return large[0] if len(large) == 1 and arrays[large[0]].ndim == 3 else None
