"""The rules of each benchmark for boxes, as data."""

from typing import NamedTuple

import numpy as np

from detpost.backend.arrays import Array
from detpost.evaluate.precision import COCO_LEVELS, ELEVEN_LEVELS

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
