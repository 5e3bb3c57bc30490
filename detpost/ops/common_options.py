"""Options that several stages share: one name and one meaning, with each stage's own default."""

from typing import Any

from detpost.backend.boxes import ANGLES, BOX_FORMATS, COMPARISONS, SYMMETRIC_MEASURES
from detpost.backend.engine import ACTIVATIONS
from detpost.base.options import Choice, Flag, Integer, ListOf, MapOf, Number, option

RADIUS = Number(1e-9, 1e9)


def score_threshold(default: float | None) -> Any:
    return option(default, Number(), "Keep scores of at least this.", nullable=True)


def iou_threshold(default: float | None) -> Any:
    text = "A kept box suppresses those that overlap it by more than this."
    return option(default, Number(0, 1), text, nullable=True)


def pre_nms_top_n(default: int | None, scope: str = "image") -> Any:
    text = f"Examine only this many of the best candidates of each {scope}."
    return option(default, Integer(0), text, nullable=True)


def max_detections(default: int | None) -> Any:
    return option(default, Integer(0), "Keep at most this many in each image.", nullable=True)


def activation(default: str) -> Any:
    text = "What turns the input's values into scores. Thresholds apply after it."
    return option(default, Choice(*ACTIVATIONS), text)


def multi_label(default: bool) -> Any:
    text = "A row proposes every class that passes the threshold, not only its best."
    return option(default, Flag(), text)


def min_size(default: float | None) -> Any:
    return option(default, Number(0), "Drop boxes with a side under this.", nullable=True)


def variances(default: tuple[float, ...] | None, text: str = "") -> Any:
    text = f"Factors for the deltas of x, y, width and height. {text}".rstrip()
    return option(default, ListOf(Number(-1e30, 1e30), 4), text)


def class_agnostic() -> Any:
    return option(False, Flag(), "Boxes of different labels suppress each other too.")


def inclusive() -> Any:
    return option(False, Flag(), "Also suppress at an overlap equal to the threshold.")


def pixel_offset() -> Any:
    return option(False, Flag(), "Count both edge pixels: add 1 to every width and height.")


def eta() -> Any:
    text = "Each kept box multiplies the IoU threshold by this, while it is above 0.5."
    return option(1.0, Number(0, 1, above=True), text)


def box_format() -> Any:
    text = "How to read the columns. Four are xyxy and eight are quad unless this says otherwise."
    return option(None, Choice(*BOX_FORMATS), text)


def angle() -> Any:
    text = "Direction and unit of the angles in the input; clockwise is with y pointing down."
    return option("cw_degrees", Choice(*ANGLES), text)


def overlap() -> Any:
    text = (
        "The measure of overlap: IoU, intersection over the smaller box, distance IoU or ProbIoU."
    )
    return option("iou", Choice(*SYMMETRIC_MEASURES), text)


def compare(default: str = "volume") -> Any:
    text = "What of 3D boxes is compared: their volumes, their footprints, or their centres."
    return option(default, Choice(*COMPARISONS), text)


def radius() -> Any:
    text = (
        "With compare: distance, boxes match if their centres are closer than this, seen from "
        "above. It takes the place of iou_threshold, and their overlap is 1 - distance / radius."
    )
    return option(None, RADIUS, text)


def class_radii() -> Any:
    return option(None, MapOf(Integer(), RADIUS), "Labels with a radius of their own.")
