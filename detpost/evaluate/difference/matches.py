"""Pairing the detections of two results."""

from dataclasses import dataclass

import numpy as np

from detpost.backend.match import Masks, PairingRows, Rows, Scene, mask_overlap, pair_closest
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections, masks
from detpost.evaluate.difference.systematic import box_cause, label_cause
from detpost.evaluate.geometry import corners, footprints
from detpost.evaluate.metrics.matching import place_in_group
from detpost.evaluate.metrics.overlaps import MASK_FRAME


@dataclass
class Matcher:
    """`a` and `b` list the same images, and `boxes` are theirs in one format."""

    a: Detections
    b: Detections
    boxes: tuple[Array, Array]
    tolerance: float
    match_iou: float

    def distances(self, i: Array, j: Array) -> dict[str, Array]:
        a, b = self.a, self.b
        gaps = {"box": _box_distance(self.boxes[0][i], self.boxes[1][j])}
        gaps["score"] = _gap(a.scores[i, None], b.scores[j, None])
        if a.poses is not None and b.poses is not None:
            one, other = a.poses[i], b.poses[j]
            turn = np.minimum(_gap(one[:, :4], other[:, :4]), _gap(one[:, :4], -other[:, :4]))
            gaps["pose"] = np.maximum(turn, _gap(one[:, 4:], other[:, 4:]))
        if a.keypoints is not None and b.keypoints is not None and len(i):
            one, other = a.keypoints[i], b.keypoints[j]
            if one.shape != other.shape:
                raise InputError(f"diff: A has {one.shape[1]} keypoints, and B {other.shape[1]}.")
            for name, part in (("keypoint", slice(2)), ("keypoint_score", slice(2, 3))):
                gaps[name] = _gap(*(x[..., part].reshape(len(i), -1) for x in (one, other)))
        if a.masks is not None and b.masks is not None:
            gaps["mask"] = _mask_distance(a.reordered(i), b.reordered(j))
        return gaps

    def partners(self, labels_a: Array, labels_b: Array) -> tuple[Array, Array]:
        a, b = self.a, self.b
        groups = _classes([a.image_index, labels_a], [b.image_index, labels_b])
        posed = a.poses is not None and b.poses is not None
        one, other = (
            PairingRows(
                own, _outlines(boxes), x.scores, x.poses if posed else _as_translations(boxes)
            )
            for own, boxes, x in zip(groups, self.boxes, (a, b), strict=True)
        )
        # The margin lets boxes without area find each other.
        return pair_closest(one, other, self.match_iou, 3 * max(self.tolerance, 1e-9))

    def causes(self) -> list[str]:
        """Pairs are found by overlap, whatever the labels, and where boxes have moved too far for
        that, by their scores or else their ranks."""
        a, b = self.a, self.b
        scores = ([x.image_index, np.round(x.scores, 3)] for x in (a, b))
        pairings = [
            self.partners(0 * a.labels, 0 * b.labels),
            _kth_with_kth(*_classes(*scores)),
            _kth_with_kth(a.image_index, b.image_index),
        ]
        causes = []
        for i, j in pairings:
            if 2 * len(i) < min(len(a), len(b)) or not len(i):
                continue
            one, other = self.boxes[0][i], self.boxes[1][j]
            is_flat = one.shape[1] != 7
            moved = box_cause(one, other, a.image_index[i], self.tolerance) if is_flat else None
            causes = [cause for cause in (moved, label_cause(a.labels[i], b.labels[j])) if cause]
            if moved or np.median(_box_distance(one, other)) <= self.tolerance:
                break
        if "unknown" not in (a.space, b.space) and a.space != b.space:
            causes.append(f"space: A is in {a.space} space and B in {b.space} space.")
        return causes


def _outlines(boxes: Array) -> Array:
    if boxes.shape[1] == 4:
        return boxes
    return corners(footprints(boxes) if boxes.shape[1] == 7 else boxes).reshape(-1, 8)


def _heights(boxes: Array) -> Array:
    """(N, 2) the bottom and top of 3D boxes."""
    return boxes[:, 2:3] + boxes[:, 5:6] * [-0.5, 0.5]


def _as_translations(boxes: Array) -> Array:
    """Poses that make the heights of 3D boxes part of the distance; None for other boxes."""
    return np.pad(_heights(boxes), ((0, 0), (5, 0))) if boxes.shape[1] == 7 else None


def _mask_distance(a: Detections, b: Detections) -> Array:
    """1 less the IoU, row by row. Masks on frames of different sizes have nothing in common."""
    assert a.masks is not None and b.masks is not None
    one, other = a.row_extras[MASK_FRAME], b.row_extras[MASK_FRAME]
    overlap = mask_overlap(
        Masks(a.masks.data, a.masks.offsets, one[:, 0]),
        Masks(b.masks.data, b.masks.offsets, other[:, 0]),
    )
    rows = Rows(np.arange(len(a)), np.zeros(len(a), int))
    pairs = Scene(rows, rows.only((one == other).all(axis=1)), overlap).pairs(1e-12)
    distances = np.where(masks.areas(a.masks) + masks.areas(b.masks) > 0, 1.0, 0.0)
    distances[pairs["detection"]] = 1 - pairs["overlap"]
    return distances


def _classes(a: list[Array], b: list[Array]) -> list[Array]:
    """A number for each row of two tables of columns, the same for equal rows. NaN equals NaN."""
    numbers = np.zeros(len(a[0]) + len(b[0]), np.int64)
    for one, other in zip(a, b, strict=True):
        values = np.unique(np.concatenate([one, other]), return_inverse=True)[1]
        numbers = np.unique(numbers * len(numbers) + values, return_inverse=True)[1]
    return np.split(numbers, [len(a[0])])


def _kth_with_kth(a: Array, b: Array) -> tuple[Array, Array]:
    """Rows that pair the kth of each group in `a` with the kth of that group in `b`."""
    size = len(a) + len(b)
    keys = (groups * size + place_in_group(groups) for groups in (a, b))
    _, i, j = np.intersect1d(next(keys), next(keys), assume_unique=True, return_indices=True)
    return np.sort(i), j[np.argsort(i)]


def _gap(a: Array, b: Array) -> Array:
    """The largest difference in each row. A NaN is equal to a NaN, and far from all else."""
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(a.astype(float) - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | ((a != a) & (b != b)), 0, gaps).max(axis=1, initial=0)


def _box_distance(a: Array, b: Array) -> Array:
    """The largest difference of a coordinate, whichever corner an outline begins at."""
    if a.shape[1] == 4:
        return _gap(a, b)
    if a.shape[1] == 7:  # A 3D box has a front.
        return np.maximum(_gap(_outlines(a), _outlines(b)), _gap(_heights(a), _heights(b)))
    one, other = corners(a).reshape(-1, 8), corners(b)
    outlines = (np.roll(other[:, ::way], start, axis=1) for way in (1, -1) for start in range(4))
    return np.min([_gap(one, outline.reshape(-1, 8)) for outline in outlines], axis=0)
