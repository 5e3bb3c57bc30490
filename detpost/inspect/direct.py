"""Recognising heads without anchors, and boxes that are decoded already."""

import math

import numpy as np

from detpost.base.arrays import Array
from detpost.inspect.clues import (
    Match,
    are_corners,
    floats,
    is_fraction,
    is_named,
    lacks_objectness,
    likeliest,
    rows_of,
    within,
)
from detpost.ops.stage import Arrays

_MOST_CELLS = 128
"""On a side of a box's map. A larger one spans the image."""
_FRAMES = ("input_hw", "image_shape", "image_hw")


def detr(arrays: Arrays, known: Arrays) -> Match | None:
    tables = {name: array for name, array in floats(arrays).items() if array.ndim in (2, 3)}
    for name, boxes in tables.items():
        if boxes.shape[-1] != 4 or not within(boxes, 0, 1):
            continue
        if name != "pred_boxes" and are_corners(boxes):
            continue
        fitting = [n for n, a in tables.items() if n != name and a.shape[:-1] == boxes.shape[:-1]]
        if (scores := likeliest(fitting, "scores")) is None:
            continue
        match = Match("detr", "a DETR's queries", {"logits": scores, "pred_boxes": name})
        logits = rows_of(tables[scores])
        empty = (logits.argmax(axis=1) == logits.shape[1] - 1).sum() > 0.3 * len(logits)
        empty = bool(empty and logits.shape[1] > 1)
        match.guess_activation(logits, "softmax" if empty else "sigmoid")
        match.guess(
            "the last class means no object: it wins in many queries."
            if empty
            else "every class is a real one: the last wins in few queries.",
            no_object=empty,
            multi_label=not empty,
        )
        maps = [n for n, a in arrays.items() if a.ndim == 4 and a.shape[:2] == boxes.shape[:-1]]
        if len(maps) == 1 and "image_hw" in known:
            match.inputs["query_masks"], match.last = maps[0], [{"masks": {}}]
        return match
    return None


def decoded(arrays: Arrays, known: Arrays) -> Match | None:
    tables = [n for n, a in arrays.items() if a.ndim in (2, 3) and a.shape[-1] in (4, 5, 6, 7, 8)]
    tables = [name for name in tables if not is_named(name, "anchors")]
    for name in sorted(tables, key=lambda name: "box" not in name.lower()):
        boxes, rows = arrays[name], arrays[name].shape[:-1]
        beside = {n: a for n, a in arrays.items() if n != name and n != "image_index"}
        fitting = [n for n, a in floats(beside).items() if rows in (a.shape, a.shape[:-1])]
        scores = likeliest(fitting, "scores")
        named = "box" in name.lower() or "det" in name.lower()
        upright = are_corners(boxes[..., :4])
        if not (named or upright or (scores and len(tables) == 1 and boxes.shape[-1] in (5, 8))):
            continue
        if scores is not None and not (named or is_named(scores, "scores") or len(beside) <= 2):
            continue
        match = Match("nms", "decoded boxes", {"boxes": name})
        if "box_format" in known:  # A guess would be an option, and so win over the array.
            match.options["box_format"] = None
        elif not _guess_format(match, boxes, scores is not None):
            continue
        if scores is not None:
            match.inputs["scores"] = scores
            whole = [n for n in beside if n != scores and beside[n].shape == rows]
            labels = likeliest([n for n in whole if is_named(n, "labels")], "labels")
            if labels and beside[scores].shape == rows:
                match.inputs["labels"] = labels
        return match
    return None


def maps_of_boxes(arrays: Arrays, known: Arrays) -> Match | None:
    """Finished boxes, each with small maps: of its mask, or of its keypoints."""
    names = [name for name, array in arrays.items() if array.ndim in (4, 5)]
    if len(names) != 1:
        return None
    name, maps = names[0], arrays[names[0]]
    match = decoded({other: arrays[other] for other in arrays if other != name}, known)
    if match is None or match.options["box_format"] not in ("xyxy", None):
        return None
    rows = arrays[match.inputs["boxes"]].shape[:-1]
    if rows != maps.shape[:-3] or max(maps.shape[-2:]) > _MOST_CELLS:
        return None
    match.guess("the boxes are finished, since each has its maps.", iou_threshold=None)
    count, height, width = maps.shape[-3:]
    as_masks = is_named(name, "box_masks") or (
        height == width <= 32 and not is_named(name, "heat_maps")
    )
    if as_masks:
        if (height, width) in {tuple(known[n].ravel()[:2]) for n in _FRAMES if n in known}:
            return None  # They are pasted into the image already.
        activation = "none" if within(maps, 0, 1) else "sigmoid"
        match.guess(
            f"each map spans its box, as in Mask R-CNN, and its activation is {activation}."
        )
        match.summary, match.space = "Mask R-CNN's boxes and masks", "network"
        match.inputs["box_masks"], match.last = name, [{"masks": {"activation": activation}}]
        return match
    crop = {"padding": 1.25, "keep_aspect": True, "alignment": "origin"} if height != width else {}
    match.guess(
        f"the {count} maps of a box are heat maps of keypoints. They span "
        + ("1.25 times the box, grown to their shape, as in HRNet." if crop else "the box itself.")
    )
    match.summary = "a top-down pose network's heat maps"
    match.inputs["heat_maps"], match.last = name, [{"keypoints": crop}]
    return match


def _guess_format(match: Match, boxes: Array, has_scores: bool) -> bool:
    columns, upright = boxes.shape[-1], are_corners(boxes[..., :4])
    rest = ("", ", then a score", ", then a score and a label")
    if columns == 8:
        match.guess("the 8 columns are the corners of a quad.", box_format="quad")
    elif columns == 4 and not upright:
        match.guess("the boxes are no corners: xywh, or else cxcywh.", box_format="xywh")
    elif columns == 4 or (upright and columns <= 6 and not has_scores):
        match.guess(f"the columns are x1, y1, x2, y2{rest[columns - 4]}.", box_format="xyxy")
    elif columns == 5 or not has_scores:
        unit = "radians" if within(boxes[..., 4], -2 * math.pi, 2 * math.pi) else "degrees"
        match.guess(
            f"the columns are cx, cy, w, h, angle{rest[columns - 5]}.", box_format="rotated"
        )
        match.guess(
            f"angles are in {unit}, by their range, and clockwise, which no value shows.",
            angle=f"cw_{unit}",
        )
    else:
        return False
    return True


def yolo(arrays: Arrays, known: Arrays) -> Match | None:
    tables = {n: a for n, a in floats(arrays).items() if a.ndim in (2, 3) and min(a.shape[-2:]) > 4}
    if not tables:
        return None
    name = max(tables, key=lambda name: tables[name].size)
    pred = tables[name]
    channels_first = pred.shape[-2] < pred.shape[-1]
    table = rows_of(pred.swapaxes(-1, -2) if channels_first else pred)
    if (max(pred.shape[-2:]) < 20 and name != "pred") or not len(table):
        return None
    # Scores come first among the channels after the box; mask weights and keypoints leave 0..1.
    is_score = is_fraction(table[:, 4:])
    scores = int(np.append(is_score, False).argmin())
    centres, sizes = np.abs(table[:, :2]), table[:, 2:4]
    logs = (sizes < 0).mean() > 0.01 or (np.median(centres) < 2 and np.median(sizes) > 1)
    if not scores and (table[:, 4] < 0).mean() < 0.5:
        return None
    if (table[:, :2] < 0).mean() > 0.1 and not (logs and scores):
        return None  # offsets from anchors, of some other head

    match = Match("yolo", "a YOLO export", {"pred": name})
    others = len(is_score) - scores if scores else 0
    last_is_dense = scores > 1 and np.median(table[:, -1]) > 0.05  # a class's scores are mostly 0
    if logs:
        match.guess("variant is yolox: the boxes look like offsets and logs.", variant="yolox")
        strides = known["strides"].tolist() if "strides" in known else None
        match.options["strides"] = strides or [8, 16, 32]
        if not strides:
            match.guess("the strides are 8, 16 and 32.")
    elif others == 1 or (not others and channels_first and last_is_dense):
        match.guess("variant is obb: the last channel looks like an angle.", variant="obb")
        others = 0
    elif channels_first or lacks_objectness(table[:, 4 : 4 + scores], table.shape[1]):
        match.guess("variant is v8: the classes follow the box directly.", variant="v8")
    else:
        match.guess("variant is v5: an objectness comes before the classes.", variant="v5")
    with_objectness = match.options["variant"] in ("v5", "yolox")
    if channels_first == with_objectness:
        match.options["channels_first"] = channels_first
    if others and scores > with_objectness:
        match.guess(
            f"the last {others} channels leave 0..1, so are masks or keypoints.",
            class_count=scores - with_objectness,
        )
    if not logs and np.median(centres) < 2:
        match.guess("the boxes look like fractions of the input. rescale needs them in pixels.")
    match.guess_activation(table[:, 4:5], "sigmoid")
    return match
