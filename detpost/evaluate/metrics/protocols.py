"""The rules of each benchmark that reports average precision or recall, and its figures."""

from typing import NamedTuple

import numpy as np

from detpost.backend.match import Rules
from detpost.base.arrays import Array

FALSE_POSITIVE, TRUE_POSITIVE, IGNORED = 0, 1, 2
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
    frequency: str | None = None
    """Only LVIS's classes of this frequency count."""


class Protocol(NamedTuple):
    name: str
    rules: Rules
    """With more than one size range, they are those of SIZES."""
    figures: dict[str, Figure]
    class_figures: tuple[str, ...]
    usual_cap: bool = False
    """Whether the cap of its main figure is there by default, so that a user may not know of it."""
    pixel_offset: bool = False
    one_based: bool = False
    """The truth's first pixel is 1 and the results' 0, so x1 and y1 of the results grow by 1."""
    compares: str = "boxes"
    """Or masks, or keypoints."""
    sigmas: tuple[float, ...] = ()
    """Of the keypoints. None are COCO's."""
    image_cap: int | None = None
    """How many detections of each image count, whatever their classes."""
    federated: bool = False
    """A class is judged only on the images that were checked for it."""

    @property
    def thresholds(self) -> Array:
        return self.rules.thresholds

    @property
    def cap(self) -> int | None:
        """Of the main figure."""
        return self.image_cap or next(iter(self.figures.values())).cap

    def at(self, threshold: float) -> "Protocol":
        """With this one threshold, for a single outcome of each detection."""
        return self._replace(rules=self.rules._replace(thresholds=np.array([threshold])))


# Of equal overlaps pycocotools takes the last.
_COCO_RULES = Rules(_COCO_THRESHOLDS, len(SIZES), prefers_last=True)


def _precision_figures(cap: int | None, measure: str, sizes: str) -> dict[str, Figure]:
    meaning = f"average precision, mean over {measure} 0.50 to 0.95"
    return _variants("AP", Figure(meaning, cap, levels=COCO_LEVELS), measure, sizes)


def _variants(name: str, figure: Figure, measure: str | None, sizes: str) -> dict[str, Figure]:
    """A figure, at two thresholds if there is a `measure`, and on the sizes with these initials."""
    figures = {name: figure} if measure else {}
    for percent, at in ((50, 0), (75, 5)) if measure else ():
        meaning = f"at {measure} 0.{percent}"
        figures[f"{name}{percent}"] = figure._replace(meaning=meaning, thresholds=slice(at, at + 1))
    for size in (size for size in SIZES if size[0] in sizes):
        figures[name + size[0]] = figure._replace(meaning=f"on {size} objects", size=size)
    return figures


def coco(max_detections: int | None = None) -> Protocol:
    cap = max_detections or 100
    figures = _precision_figures(cap, "IoU", "sml")
    for count in sorted({1, 10, 100, cap}):
        meaning = f"average recall with {count} for each image and class"
        figures[f"AR{count}"] = Figure(meaning, count, recall=True)
    figures |= _variants("AR", figures[f"AR{cap}"], None, "sml")
    by_class = ("AP", "AP50", "AP75", "AR100")
    return Protocol("coco", _COCO_RULES, figures, by_class, not max_detections)


def masks(max_detections: int | None) -> Protocol:
    return coco(max_detections)._replace(name="masks", compares="masks")


def keypoints(max_detections: int | None, sigmas: tuple[float, ...]) -> Protocol:
    cap = max_detections or 20
    recall = Figure(f"average recall with {cap} for each image and class", cap, recall=True)
    figures = _precision_figures(cap, "OKS", "ml") | _variants("AR", recall, "OKS", "ml")
    by_class = ("AP", "AP50", "AP75", "AR")
    protocol = Protocol("keypoints", _COCO_RULES, figures, by_class, not max_detections)
    return protocol._replace(compares="keypoints", sigmas=sigmas)


def lvis(name: str, max_detections: int | None) -> Protocol:
    cap = max_detections or 300
    figures = _precision_figures(None, "IoU", "sml")
    for word in ("rare", "common", "frequent"):
        meaning = f"on {word} classes"
        figures[f"AP{word[0]}"] = figures["AP"]._replace(meaning=meaning, frequency=word[0])
    figures["AR"] = Figure(f"average recall with {cap} for each image", None, recall=True)
    figures |= _variants("AR", figures["AR"], None, "sml")
    protocol = Protocol(
        name, _COCO_RULES, figures, ("AP", "AP50", "AP75", "AR"), not max_detections
    )
    compares = "masks" if name == "lvis_masks" else "boxes"
    return protocol._replace(compares=compares, image_cap=cap, federated=True)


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
    return Protocol(name, rules, figures, tuple(figures), False, name == "voc", one_based)
