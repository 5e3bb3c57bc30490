"""Whether one side counts its classes from 0 and the other from 1. Only ever leads to a message."""

from collections.abc import Collection

import numpy as np

from detpost.detections import Detections
from detpost.evaluate.geometry import enclosing
from detpost.ops.iou import iou

_SAMPLED_DETECTIONS, _MOST_PAIRS = 256, 20_000
_FEWEST_HITS = 2


def shift_of_labels(used: Collection[int], known: Collection[int]) -> int:
    """1 or -1 if adding just that puts all labels among the known ones, else 0."""
    fitting = [shift for shift in (1, -1) if {label + shift for label in used} <= set(known)]
    return fitting[0] if len(fitting) == 1 else 0


def shift_of_boxes(detections: Detections, objects: Detections) -> int:
    """1 or -1 if adding that gives most of the best boxes the label of the object under them.

    Else 0. Both are on the same images, and `detections` is ranked.
    """
    own, true = detections.image_offsets(), objects.image_offsets()
    images = np.flatnonzero((np.diff(own) > 0) & (np.diff(true) > 0))
    images = images[:: 1 + len(images) // _SAMPLED_DETECTIONS]
    ranks = np.arange(_SAMPLED_DETECTIONS // max(len(images), 1))[:, None]
    rows = (own[images] + ranks)[ranks < np.minimum(np.diff(own), np.diff(true))[images]]
    counts = np.diff(true)[detections.image_index[rows]]
    affordable = np.cumsum(counts) - counts < _MOST_PAIRS
    rows, counts = rows[affordable], counts[affordable]
    if len(rows) < _FEWEST_HITS:
        return 0
    firsts = true[detections.image_index[rows]] - (np.cumsum(counts) - counts)
    rows, others = rows.repeat(counts), np.arange(counts.sum()) + firsts.repeat(counts)
    boxes = enclosing(detections.boxes[rows]), enclosing(objects.boxes[others])
    hits = iou(*boxes, paired=True) > 0.5
    rows, shifts = rows[hits], objects.labels[others[hits]] - detections.labels[rows[hits]]
    votes = {shift: len(set(rows[shifts == shift].tolist())) for shift in (0, 1, -1)}
    best = max((1, -1), key=votes.__getitem__)
    clear = votes[best] > max(3 * votes[0], len(set(rows.tolist())) / 2)
    return best if clear and votes[best] >= _FEWEST_HITS else 0
