"""Precision against recall, from detections in rank order that are each a hit or a miss."""

import numpy as np

from detpost.backend.arrays import Array

FALSE_ALARM, HIT, IGNORED = 0, 1, 2
"""What became of a detection. csrc/cpu/resample.cpp reads the same codes."""

# Spelt as the official tools spell them: their rounding decides which side of a level a recall is.
COCO_LEVELS = np.linspace(0, 1, 101)
ELEVEN_LEVELS = np.arange(0, 1.1, 0.1)


def curve(outcomes: Array, positives: int) -> tuple[Array, Array]:
    """Recall at each hit, and the best precision at that recall or beyond."""
    places = np.flatnonzero(outcomes[outcomes != IGNORED] == HIT) + 1
    hits = np.arange(1, len(places) + 1)
    return hits / positives, np.maximum.accumulate((hits / places)[::-1])[::-1]


def precision_at(levels: Array, outcomes: Array, positives: int) -> Array:
    """The best precision at each level of recall or beyond; 0 where it is never reached."""
    recall, precision = curve(outcomes, positives)
    return np.append(precision, 0)[np.searchsorted(recall, levels)]


def average_precision(outcomes: Array, offsets: Array, positives: Array, levels: Array) -> Array:
    """(T, C) AP: the mean of `precision_at(levels)`, or without levels the area under `curve`.

    `outcomes` is (T, M), a row for each IoU threshold, and class c has the columns from
    `offsets[c]` up to `offsets[c + 1]`. A class without positives gets 0.
    """
    classes = len(positives)
    row, column = np.nonzero(outcomes == HIT)
    label = np.searchsorted(offsets, column, "right") - 1
    curves = row * classes + label
    hits = np.arange(1, len(curves) + 1) - np.searchsorted(curves, curves)
    counted = np.zeros((len(outcomes), outcomes.shape[1] + 1), np.int32)
    np.cumsum(outcomes != IGNORED, axis=1, out=counted[:, 1:])
    precision = hits / (counted[row, column + 1] - counted[row, offsets[label]])

    # Complex numbers order by their real part first, so the running maximum starts afresh at
    # each curve and no precision is rounded.
    envelope = np.maximum.accumulate((1j * precision - curves)[::-1])[::-1].imag
    if levels is None:
        width = 1 / positives[label]
    else:
        reached = np.searchsorted(levels, hits / positives[label], "right")
        width = (reached - np.where(hits > 1, np.roll(reached, 1), 0)) / len(levels)
    total = np.bincount(curves, envelope * width, len(outcomes) * classes)
    return total.reshape(len(outcomes), classes).astype(np.float64)
