"""The rules of each benchmark for boxes, and the precision that they average."""

from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array

FALSE_ALARM, HIT, IGNORED = 0, 1, 2
"""What became of a detection. csrc/cpu/match/resample.cpp reads the same codes."""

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


AREAS = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""In square pixels, both ends included."""

_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)


class Figure(NamedTuple):
    meaning: str
    cap: int | None
    """How many detections of each image and class count."""
    recall: bool = False
    """Recall, or else average precision."""
    thresholds: slice = slice(None)
    """Which of the protocol's IoU thresholds it is the mean of."""
    area: str = "all"
    levels: Array = None
    """The levels of recall at which precision is sampled. None takes the whole area."""


class Protocol(NamedTuple):
    name: str
    thresholds: Array
    figures: dict[str, Figure]
    class_figures: tuple[str, ...]
    pascal: bool = False
    """A detection gets only the object that it overlaps most, even if that is taken, and the IoU
    must exceed the threshold. Otherwise it gets the best free one, and may equal the threshold."""
    pixel_offset: bool = False


def coco(cap: int | None) -> Protocol:
    sizes = {"s": "small", "m": "medium", "l": "large"}
    precision = Figure("average precision, mean over IoU 0.50 to 0.95", cap, levels=COCO_LEVELS)
    figures = {
        "AP": precision,
        "AP50": precision._replace(meaning="at IoU 0.50", thresholds=slice(0, 1)),
        "AP75": precision._replace(meaning="at IoU 0.75", thresholds=slice(5, 6)),
    }
    for letter, area in sizes.items():
        figures[f"AP{letter}"] = precision._replace(meaning=f"on {area} objects", area=area)
    for count in sorted({1, 10, 100, cap or 100}):
        meaning = f"average recall with {count} for each image and class"
        figures[f"AR{count}"] = Figure(meaning, count, recall=True)
    for letter, area in sizes.items():
        figures[f"AR{letter}"] = Figure(f"on {area} objects", cap, recall=True, area=area)
    return Protocol("coco", _COCO_THRESHOLDS, figures, ("AP", "AP50", "AP75", "AR100"))


def proposals() -> Protocol:
    figures = {}
    for count in (100, 300, 1000):
        meaning = f"recall of {count} for each image, mean over IoU 0.50 to 0.95"
        figures[f"AR{count}"] = Figure(meaning, count, recall=True)
    for count in (100, 300, 1000):
        meaning = f"recall of {count} for each image at IoU 0.50"
        figures[f"recall{count}"] = Figure(meaning, count, recall=True, thresholds=slice(0, 1))
    return Protocol("proposals", _COCO_THRESHOLDS, figures, ())


def pascal(name: str, iou_threshold: float, cap: int | None) -> Protocol:
    """`voc` and `dota` differ only in that VOC's kit counts both end pixels of an upright box."""
    meaning = f"average precision at IoU {iou_threshold:g}, 11 points of recall"
    figures = {
        "AP": Figure(meaning, cap, levels=ELEVEN_LEVELS),
        "AP_area": Figure("the same as the area under the curve (VOC 2010 and later)", cap),
        "recall": Figure("share of the objects found, mean over classes", cap, recall=True),
    }
    thresholds = np.array([iou_threshold])
    return Protocol(name, thresholds, figures, tuple(figures), True, pixel_offset=name == "voc")
