"""Recognising what needs the `dense` stage: maps and rows that are not decoded."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.inspect.clues import Match, are_corners, is_fraction, is_named, table_of
from detpost.ops.stage import Arrays

_BIN_CHANNELS = (64, 32, 68)
_YOLOV5_ANCHORS = [
    [[10, 13], [16, 30], [33, 23]],
    [[30, 61], [62, 45], [59, 119]],
    [[116, 90], [156, 198], [373, 326]],
]
_BLAZEFACE_GRIDS: dict[int, dict[str, Any]] = {
    896: {"input_hw": [128, 128], "strides": [8, 16], "anchors_per_cell": [2, 6]},
    2304: {"input_hw": [192, 192], "strides": [4]},
}


class _Output(NamedTuple):
    """One array on each level, finest first."""

    names: list[str]
    table: Array
    """A sample of its values, with a column for each channel."""

    @property
    def channels(self) -> int:
        return int(self.table.shape[1])

    def source(self, channels: str = "") -> Any:
        texts = [name + channels for name in self.names]
        return texts if len(texts) > 1 else texts[0]


def maps(arrays: Arrays, known: Arrays) -> Match | None:
    """Arrays for each level of a grid, or the several maps of one level."""
    large = {name: array for name, array in arrays.items() if array.ndim > 1 and array.size > 16}
    ranks = {array.ndim for array in large.values()}
    if len(large) < 2 or len(ranks) != 1 or any(is_named(name, "anchors") for name in large):
        return None
    layouts = {2: ("rows",), 3: ("rows", "columns"), 4: ("nchw", "nhwc"), 5: ("nahwc",)}
    for layout in layouts.get(ranks.pop(), ()):
        if (sorted_out := _outputs(large, known, layout)) is None:
            continue
        outputs, cells = sorted_out
        match = Match("dense", "a detector's undecoded maps", {}, {"layout": layout})
        if len(cells) == 1 and layout not in ("nchw", "nhwc"):
            continue
        roles = _joined if len(outputs) == 1 else _apart
        if _guess_strides(match, cells, known) and roles(match, outputs):
            return match
    return None


def mobile_ssd(arrays: Arrays, known: Arrays) -> Match | None:
    """TensorFlow Lite's SSD with its anchors, or MediaPipe's BlazeFace on its grids."""
    tables = {name: table_of(known, name, -1) for name in arrays if arrays[name].ndim in (2, 3)}
    rows = {arrays[name].shape[-2] for name in tables}
    if len(rows) != 1 or not all(map(len, tables.values())):
        return None
    anchors = [name for name in tables if is_named(name, "anchors") and tables[name].shape[1] == 4]
    others = sorted(set(tables) - set(anchors), key=lambda n: -_is_score(tables[n]).mean())
    if len(others) != 2 or len(anchors) > 1 or not _is_score(tables[others[0]])[1:].all():
        return None
    (scores, boxes), options = others, {"layout": "rows", "scores": others[0]}
    channels = tables[scores].shape[1], tables[boxes].shape[1]
    if anchors and channels[0] > 1 and channels[1] == 4 and not are_corners(tables[anchors[0]]):
        match = Match("dense", "a TensorFlow Lite SSD", {}, {**options, "boxes": boxes})
        match.guess(
            "anchors are centres and sizes. As in TensorFlow, y comes first, the variances are "
            "0.1 and 0.2, and the first class is the background.",
            box="deltas",
            anchors=anchors[0],
            anchor_format="cxcywh",
            y_first=True,
            variances=[0.1, 0.1, 0.2, 0.2],
            background="first",
            space="unit" if np.median(tables[anchors[0]]) < 2 else "network",
        )
    elif not anchors and channels == (1, 16) and (grids := _BLAZEFACE_GRIDS.get(rows.pop())):
        match = Match(
            "dense", "MediaPipe's BlazeFace", {}, {**options, **grids}, after=["weighted_nms"]
        )
        match.guess(
            "by their number, the rows are BlazeFace's: a box and 6 keypoints, in pixels.",
            boxes=f"{boxes}[:4]",
            box="centre_size",
            box_unit="pixel",
            keypoints=f"{boxes}[4:]",
            keypoint_shape=[6, 2],
            iou_threshold=None,
        )
    else:
        return None
    match.guess_activation(tables[scores], "sigmoid")
    return match


def _is_score(table: Array) -> Array:
    """For each channel. Most cells hold no object, so their scores are low, or their logits."""
    return is_fraction(table) | (np.median(table, axis=0) < -2)


def _outputs(
    arrays: Arrays, known: Arrays, layout: str
) -> tuple[list[_Output], list[tuple[int, ...]]] | None:
    """The outputs, and the sides of each level's grid or its rows, if all levels are alike."""
    axis = {"nchw": -3, "columns": -2}.get(layout, -1)
    sides = {"nchw": slice(2, 4), "nhwc": slice(1, 3), "nahwc": slice(2, 4), "rows": slice(-2, -1)}
    levels: dict[tuple[int, ...], list[str]] = {}
    for name, array in arrays.items():
        levels.setdefault(array.shape[sides.get(layout, slice(2, 3))], []).append(name)
    cells = sorted(levels, key=math.prod, reverse=True)
    names = [
        sorted(levels[each], key=lambda name: (arrays[name].shape[axis], re.sub(r"\d+", "", name)))
        for each in cells
    ]
    if len({tuple([arrays[name].shape[axis] for name in level]) for level in names}) != 1:
        return None
    outputs = [
        _Output(list(each), np.vstack([table_of(known, name, axis) for name in each]))
        for each in zip(*names, strict=True)
    ]
    return (outputs, cells) if all(len(output.table) for output in outputs) else None


def _guess_strides(match: Match, cells: list[tuple[int, ...]], known: Arrays) -> bool:
    counts = [math.prod(each) for each in cells]
    steps = [2 ** round(math.log2(counts[0] / count) / 2) for count in counts]
    if len(set(steps)) < len(steps):
        return False
    size = known["input_hw"].reshape(-1)[:2].tolist() if "input_hw" in known else []
    fitting = [
        (anchors, finest)
        for anchors in ((1,) if len(cells[0]) == 2 else (1, 2, 3))
        for finest in (8, 4, 16, 2, 1, 32)
        if len(size) == 2 and all(0 < side < 2**31 for side in size)
        if counts[0] == anchors * math.prod([math.ceil(side / finest) for side in size])
    ]
    anchors, finest = fitting[0] if fitting else (1, 4 if len(cells) == 1 else 8)
    match.options["strides"] = [finest * step for step in steps]
    if not fitting:
        match.guess(f"the finest stride is {finest}, as is usual. An array input_hw would tell.")
    if anchors > 1:
        match.options["anchors_per_cell"] = anchors
    return True


def _joined(match: Match, outputs: list[_Output]) -> bool:
    """All of a level's channels are in one array."""
    (output,), options = outputs, match.options
    is_score, count = _is_score(output.table), output.channels
    each = count if options["layout"] == "nahwc" else count // 3 * (count % 3 == 0)
    if each > 5 and len(output.names) == 3 and options["layout"] in ("nchw", "nhwc", "nahwc"):
        by_anchor = is_score.reshape(-1, each)
        if by_anchor[:, 4].all() and not by_anchor[:, :4].any():
            match.guess(
                "each cell has 3 anchors, as in YOLOv5. Their sizes are those for COCO: no value "
                "shows them, so check them against the model.",
                box="yolov5",
                anchor_sizes=_YOLOV5_ANCHORS,
            )
            spans = {"boxes": "[:4]", "objectness": "[4]", "scores": "[5:]"}
            options |= {role: output.source(span) for role, span in spans.items()}
            match.guess_activation(output.table[:, 4:5], "sigmoid")
            return True
    splits = [
        (bins, first, is_score[bins:] if first else is_score[:-bins])
        for bins in _BIN_CHANNELS
        for first in (True, False)
        if bins < count
    ]
    splits = [split for split in splits if split[2].mean() > 0.95]
    if not splits:
        return False
    bins, first, _ = min(splits, key=lambda split: split[0])
    spans = {"boxes": f"[:{bins}]", "scores": f"[{bins}:]"}
    if not first:
        spans = {"scores": f"[:-{bins}]", "boxes": f"[-{bins}:]"}
    match.guess(
        f"the {'first' if first else 'last'} {bins} channels are bins of distances, and the others "
        "classes: those are low in most cells.",
        box="bins",
        **{role: output.source(span) for role, span in spans.items()},
    )
    match.guess_activation(output.table[:, bins:] if first else output.table[:, :-bins], "sigmoid")
    return True


def _apart(match: Match, outputs: list[_Output]) -> bool:
    """Each role has arrays of its own."""
    pairs = [output for output in outputs if output.channels == 2]
    pairs = sorted(pairs, key=lambda output: float(np.abs(output.table).mean()))
    centred = len(pairs) >= 2 and len(outputs[0].names) == 1
    others = [output for output in outputs if not (centred and output.channels == 2)]
    scores = [output for output in others if _is_score(output.table).mean() > 0.95]
    others = [output for output in others if not any(output is each for each in scores)]
    boxes = pairs if centred else [o for o in others if o.channels in (4, *_BIN_CHANNELS)]
    points = [output for output in others if output.channels == 10]
    if len(boxes) != 1 + centred or len(others) != len(points) + (not centred) or len(points) > 1:
        return False
    scores.sort(key=lambda output: (-output.channels, "obj" in output.names[0].lower()))
    if not scores or [output.channels for output in scores[1:]] not in ([], [1]):
        return False
    match.options |= {"scores": scores[0].source(), "boxes": boxes[0].source()}
    match.guess_activation(scores[0].table, "sigmoid")
    if scores[1:]:
        root = "the score is the root of class times objectness, as in YuNet" if points else ""
        match.guess(
            f"{root or 'an objectness multiplies the scores'}.", objectness=scores[1].source()
        )
        match.options |= {"geometric_mean": True} if root else {}
    if centred:
        match.options["sizes"] = boxes[1].source()
        _guess_centres(match, bool(points))
    elif boxes[0].channels > 4:
        match.guess(f"{boxes[0].channels} channels are bins of distances.", box="bins")
    elif scores[1:] or (boxes[0].table < 0).mean() > 0.1:
        sentence = "boxes are an offset from the cell's corner and a log size."
        match.guess(sentence, box="deltas", grid_offset=0)
    else:
        offset = 0 if "anchors_per_cell" in match.options else 0.5
        sentence = f"boxes are distances in strides, from {offset} strides into the cell."
        match.guess(sentence, box="distances", grid_offset=offset)
    if points:
        match.guess(
            "10 channels are 5 landmarks.", keypoints=points[0].source(), keypoint_shape=[5, 2]
        )
    return True


def _guess_centres(match: Match, landmarks: bool) -> None:
    if landmarks:
        match.guess(
            "as in CenterFace, sizes are logs, y comes first, and landmarks count from the box.",
            box="deltas",
            y_first=True,
            keypoint_origin="box",
        )
    else:
        match.guess(
            "as in CenterNet, offsets and sizes are in cells, and peaks take the place of NMS.",
            box="centre_size",
            grid_offset=0,
            peaks=True,
            multi_label=True,
            iou_threshold=None,
        )
