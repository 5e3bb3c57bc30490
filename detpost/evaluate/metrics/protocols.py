"""The rules of each benchmark that reports average precision or recall, and its figures."""

from typing import NamedTuple

import numpy as np

from detpost.backend.match import Rules
from detpost.base.arrays import Array

FALSE_ALARM, HIT, IGNORED = 0, 1, 2
"""What became of a detection."""

# Spelt as the official tools spell them: their rounding decides which side of a level a recall is.
COCO_LEVELS = np.linspace(0, 1, 101)
ELEVEN_LEVELS = np.arange(0, 1.1, 0.1)
_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)

SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
"""Ranges of area in square pixels, both ends included."""


class Figure(NamedTuple):
    meaning: str
    cap: int | None
    """How many detections of each image and class count."""
    recall: bool = False
    """Recall, or else average precision."""
    thresholds: slice = slice(None)
    """Which of the protocol's thresholds it is the mean of."""
    size: str = "all"
    levels: Array = None
    """The levels of recall at which precision is sampled. None takes the whole area."""


class Protocol(NamedTuple):
    name: str
    rules: Rules
    """With more than one size range, they are those of SIZES."""
    figures: dict[str, Figure]
    class_figures: tuple[str, ...]
    cap: int | None = None
    """The cap of its main figure, if that is there by default."""
    pixel_offset: bool = False
    one_based: bool = False
    """The truth's first pixel is 1 and the results' 0, so x1 and y1 of the results grow by 1."""

    @property
    def thresholds(self) -> Array:
        return self.rules.thresholds

    def at(self, threshold: float) -> "Protocol":
        """With this one threshold, for a single outcome of each detection."""
        return self._replace(rules=self.rules._replace(thresholds=np.array([threshold])))


# Of equal overlaps pycocotools takes the last.
_COCO_RULES = Rules(_COCO_THRESHOLDS, len(SIZES), prefers_last=True)


def coco(max_detections: int | None = None) -> Protocol:
    cap = max_detections or 100
    sizes = {"s": "small", "m": "medium", "l": "large"}
    precision = Figure("average precision, mean over IoU 0.50 to 0.95", cap, levels=COCO_LEVELS)
    figures = {
        "AP": precision,
        "AP50": precision._replace(meaning="at IoU 0.50", thresholds=slice(0, 1)),
        "AP75": precision._replace(meaning="at IoU 0.75", thresholds=slice(5, 6)),
    }
    for letter, size in sizes.items():
        figures[f"AP{letter}"] = precision._replace(meaning=f"on {size} objects", size=size)
    for count in sorted({1, 10, 100, cap}):
        meaning = f"average recall with {count} for each image and class"
        figures[f"AR{count}"] = Figure(meaning, count, recall=True)
    for letter, size in sizes.items():
        figures[f"AR{letter}"] = Figure(f"on {size} objects", cap, recall=True, size=size)
    by_class = ("AP", "AP50", "AP75", "AR100")
    return Protocol("coco", _COCO_RULES, figures, by_class, None if max_detections else cap)


def proposals() -> Protocol:
    figures = {}
    for count in (100, 300, 1000):
        meaning = f"recall of {count} for each image, mean over IoU 0.50 to 0.95"
        figures[f"AR{count}"] = Figure(meaning, count, recall=True)
    for count in (100, 300, 1000):
        meaning = f"recall of {count} for each image at IoU 0.50"
        figures[f"recall{count}"] = Figure(meaning, count, recall=True, thresholds=slice(0, 1))
    return Protocol("proposals", _COCO_RULES._replace(sizes=1), figures, ())


def pascal(name: str, iou_threshold: float, cap: int | None, one_based: bool = False) -> Protocol:
    """VOC's kit counts both end pixels of an upright box, and accepts an IoU at the threshold.
    DOTA's does neither."""
    meaning = f"average precision at IoU {iou_threshold:g}, 11 points of recall"
    figures = {
        "AP": Figure(meaning, cap, levels=ELEVEN_LEVELS),
        "AP_area": Figure("the same as the area under the curve (VOC 2010 and later)", cap),
        "recall": Figure("share of the objects found, mean over classes", cap, recall=True),
    }
    rules = Rules(np.array([iou_threshold]), strict=name != "voc", best_only=True)
    return Protocol(name, rules, figures, tuple(figures), None, name == "voc", one_based)
