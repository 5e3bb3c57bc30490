"""What the numbers of YOLO lines are: a box, keypoints, a quad or a polygon; a score; a track id.

The lines do not say, so their lengths and values must. All files of a set are judged together.
"""

from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.formatting import counted
from detpost.detections import Ragged
from detpost.detections.geometry import to_corners
from detpost.formats.text.lines import Lines, is_number
from detpost.formats.text.shapes import UNIT_POLYGON

_SAMPLE = 200
_SETTLE = "A data.yaml beside the files settles that, with kpt_shape if there are keypoints."


class Rows(NamedTuple):
    labels: Array
    boxes: Array
    """Upright, as corners, or quads."""
    scores: Array
    keypoints: Array
    extras: dict[str, Array]
    warnings: list[str]


class _Numbers:
    """All numbers of lines that may differ in length."""

    def __init__(self, lines: Lines) -> None:
        self.lines, self.counts = lines, lines.widths - 1
        """The numbers after the class."""
        self.starts = np.cumsum(lines.widths) - lines.widths
        self.flat = np.empty(lines.widths.sum())
        order = np.argsort(lines.widths, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(lines.widths[order])) + 1):
            width = lines.widths[rows[0]]
            values = lines.numbers({f"column {n + 1}": n for n in range(width)}, rows)
            if len(rows) == len(lines):
                self.flat = values.ravel()
            else:
                self.flat[self.starts[rows, None] + np.arange(width)] = values
        self.last = self.flat[self.starts + self.counts]

    def first(self, count: int, rows: Array = slice(None)) -> Array:
        """So many numbers after the class, of lines that have them."""
        if not np.ptp(self.counts):
            return self.flat.reshape(len(self.counts), -1)[rows, 1 : count + 1]
        return self.flat[self.starts[rows, None] + np.arange(1, count + 1)]

    def end_in_ids(self, rows: Array) -> bool:
        """Whether these lines end in whole numbers, and the largest is written as one."""
        values = self.last[rows]
        if not len(values) or not (values == np.rint(values)).all():
            return False
        return self.lines.words(np.flatnonzero(rows)[values.argmax()])[-1].isdigit()


def read_rows(lines: Lines, keypoint_shape: tuple[int, int] | None, described: bool) -> Rows:
    """`described` says that there is a data.yaml, and `keypoint_shape` is its kpt_shape."""
    if not len(lines):
        return Rows(np.empty(0, np.int64), np.empty((0, 4)), np.empty(0), None, {}, [])
    for row in [*np.flatnonzero(lines.widths < 5)[:1], 0]:
        if lines.widths[row] < 5 or not is_number(lines.words(row)[0]):
            raise lines.layout_error(row, "YOLO text has class, cx, cy, w, h and a score")
    numbers = _Numbers(lines)
    shape, warnings = _find_keypoints(numbers, keypoint_shape, described)
    sizes = np.full(len(lines), 4 + shape[0] * shape[1]) if shape else _outline_sizes(numbers)
    tails = numbers.counts - sizes
    for row in np.flatnonzero(np.diff(tails).astype(bool) & (np.diff(lines.file_index) == 0)) + 1:
        raise lines.layout_error(row, f"YOLO text has {lines.widths[row - 1]} numbers, as before")

    keypoints = None
    extras: dict[str, Array] = {}
    if shape or (sizes == 4).all():
        boxes = to_corners(numbers.first(4), "cxcywh")
        warnings += _order_warnings(numbers) if numbers.counts.max() <= 5 else []
    elif (sizes == 8).all():
        boxes = np.ascontiguousarray(numbers.first(8))
    else:
        boxes, extras[UNIT_POLYGON] = _polygons(numbers, sizes)
    if shape:
        keypoints = np.ones((len(lines), shape[0], 3), np.float32)
        with np.errstate(over="ignore"):
            keypoints[..., : shape[1]] = numbers.first(sizes[0])[:, 4:].reshape(-1, *shape)

    tracked, scored = tails == 2, tails > 0
    if numbers.end_in_ids(tails == 1) and numbers.last[tails == 1].max() > 1:
        tracked, scored = scored, tracked
        warnings.append(
            "the lines end in whole numbers, which are read as track ids. If they are scores, "
            "name the columns, as in --columns class,cx,cy,w,h,score."
        )
    if scored.any() and not scored.all():
        warnings.append(
            f"some files have scores and others none, such as {lines.place(scored.argmin())}. "
            "Those score 1."
        )
    if tracked.any():
        ids = lines.whole("the track id", np.where(tracked, numbers.last, 0), -1)
        extras["track_id"] = ids if tracked.all() else np.where(tracked, ids, np.nan)
    scores = np.where(scored, numbers.flat[numbers.starts + sizes + scored], 1)
    labels = lines.whole("the class", numbers.flat[numbers.starts], 0)
    return Rows(labels, boxes, scores, keypoints, extras, warnings)


def _outline_sizes(numbers: _Numbers) -> Array:
    """The coordinates on each line, which come in pairs: an odd number has one more after them."""
    counts, even = numbers.counts, (numbers.counts % 2 == 0) & (numbers.counts > 4)
    # A polygon may end on the picture's edge, but then its neighbours differ in length.
    tracked = numbers.end_in_ids(even) and (
        numbers.last[even].max() > 1 or (counts.max() in (6, 10) and np.ptp(counts) < 2)
    )
    return counts - np.where(even, 2 * tracked, counts % 2)


def _polygons(numbers: _Numbers, sizes: Array) -> tuple[Array, Ragged]:
    """The box of each line, or that around its polygon; and the polygons."""
    polygons = Ragged.from_lengths(None, lengths := np.where(sizes > 4, sizes, 0))
    shifts = (numbers.starts + 1 - polygons.offsets[:-1]).repeat(lengths)
    polygons.data = numbers.flat[np.arange(len(shifts)) + shifts]
    points, firsts = polygons.data.reshape(-1, 2), polygons.offsets[:-1][sizes > 4] // 2
    boxes = to_corners(numbers.first(4), "cxcywh")
    boxes[sizes > 4] = np.hstack([f.reduceat(points, firsts) for f in (np.minimum, np.maximum)])
    return boxes, polygons


def _find_keypoints(
    numbers: _Numbers, stated: tuple[int, int] | None, described: bool
) -> tuple[tuple[int, int] | None, list[str]]:
    """The number of keypoints and of values for each, or None; and a warning if that is a guess."""
    fewest, most = int(numbers.counts.min()), int(numbers.counts.max())
    if stated and most > 6 - (stated == (1, 2)):
        size = 4 + stated[0] * stated[1]
        for row in np.flatnonzero((numbers.counts < size) | (numbers.counts > size + 2)):
            wanted = f"with kpt_shape {list(stated)}, YOLO text has {size + 1} numbers"
            raise numbers.lines.layout_error(row, wanted)
        return stated, []
    if fewest < 6 or most > fewest + 1 or (most == 6 and numbers.end_in_ids(numbers.counts > 0)):
        return None, []
    tracked = numbers.end_in_ids(numbers.counts > 0) and numbers.last.max() > 2  # No visibility.
    shapes = [
        ((size - 4) // depth, depth)
        for size in range(fewest - tracked, max(most - 3, 5), -1)
        for depth in (3, 2)
        if (size - 4) % depth == 0
    ]
    sample = numbers.first(fewest, slice(None, None, len(numbers.counts) // _SAMPLE + 1))
    for count, depth in shapes:
        flags = sample[:, 6 : 4 + 3 * count : 3]
        if depth == 3 and np.isin(flags, (0, 1, 2)).all():
            may_be_quads = 8 <= fewest <= 10
            if flags.max() == 2 or (not may_be_quads and _fit_their_boxes(sample, count, depth)):
                return (count, depth), []

    size = int(_outline_sizes(numbers).min())
    if size == 4:
        return None, []
    fitting = [shape for shape in shapes if _fit_their_boxes(sample, *shape)]
    tangled = np.mean([_crosses_itself(row[:size]) for row in sample]) > 0.5
    guess = fitting[0] if fitting and tangled and size != 8 else None
    if not tangled and (described or size == 8 or not fitting):
        return None, []
    read_as = f"a box and {counted(guess[0], 'keypoint')}" if guess else f"{size // 2} corners"
    return guess, [
        f"the {fewest} numbers after the class may be a polygon, or a box and keypoints. They are "
        f"read as {read_as}. {_SETTLE}"
    ]


def _fit_their_boxes(sample: Array, count: int, depth: int) -> bool:
    """Whether nearly all boxes lie in the picture, and their keypoints in them or at 0, 0."""
    points = sample[:, 4 : 4 + count * depth].reshape(-1, count, depth)[..., :2]
    with np.errstate(all="ignore"):
        inside = (np.abs(points - sample[:, None, :2]) <= 0.6 * sample[:, None, 2:4]).all(axis=2)
    in_picture = _outside(to_corners(sample[:, :4], "cxcywh")).mean() <= 0.1
    return bool(in_picture and (inside | ~points.any(axis=2)).mean() >= 0.9)


def _crosses_itself(outline: Array) -> bool:
    starts = outline.reshape(-1, 2)[:64]
    with np.errstate(all="ignore"):
        edges, offsets = np.roll(starts, -1, axis=0) - starts, starts - starts[:, None]
        sides = edges[:, :1] * offsets[..., 1] - edges[:, 1:] * offsets[..., 0]
        parted = sides * np.roll(sides, -1, axis=1) < 0  # Edge j has an end on each side of edge i.
    return len(outline) <= 128 and bool((parted & parted.T).any())


def _outside(boxes: Array) -> Array:
    """Which boxes reach well past the picture, or end before they begin."""
    return ((boxes < -0.03) | (boxes > 1.03)).any(axis=1) | (boxes[:, 2:] < boxes[:, :2]).any(
        axis=1
    )


def _order_warnings(numbers: _Numbers) -> list[str]:
    """If many boxes leave the picture, and would not with the columns in another order."""
    count = int(numbers.counts.min())
    sample = numbers.first(count, slice(None, None, len(numbers.counts) // (10 * _SAMPLE) + 1))
    outside = _outside(to_corners(sample[:, :4], "cxcywh")).sum()
    if outside < max(len(sample) / 4, 2):
        return []
    names = {"cxcywh": "cx,cy,w,h", "xyxy": "x1,y1,x2,y2", "xywh": "x,y,w,h"}
    for box_format, box in names.items():
        for skipped in range(count - 3):
            if 4 * _outside(to_corners(sample[:, skipped:][:, :4], box_format)).sum() < outside:
                order = f"score,{box}" if skipped else box + ",score" * (count - 4)
                return [
                    f"read as class, cx, cy, w, h and score, {outside / len(sample):.0%} of the "
                    f"boxes leave the picture. They would fit with --columns class,{order}."
                ]
    return []
