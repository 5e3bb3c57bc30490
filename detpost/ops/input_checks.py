"""Signs that arrays are not what the options say. Each is a sentence naming the option to set."""

import math
from collections.abc import Sequence

import numpy as np

from detpost.base.arrays import Array

_ENOUGH = 8  # fewer boxes can look like anything
_SAMPLE = 1 << 14


def _sample(array: Array) -> Array:
    """Finite values from all over the array: enough to tell its range, at a fixed cost."""
    array = np.asarray(array)
    values = array.flat[:: (array.size // _SAMPLE) | 1].astype(np.float32)
    return values[np.isfinite(values)]


def activation_warnings(
    stage: str,
    activation: str,
    scores: Sequence[Array],
    threshold: float | None = None,
    hint: str = "",
) -> list[str]:
    """A `threshold` in 0..1 shows that probabilities are expected. `hint` is another cause."""
    with np.errstate(over="ignore"):
        values = np.concatenate([np.zeros(0, np.float32), *map(_sample, scores)])
    if values.size < _ENOUGH:
        return []
    low, high = values.min(), values.max()
    expects_fractions = activation != "none" or (threshold is not None and 0 < threshold < 1)
    if expects_fractions and high - low > 1 and any(s.dtype.kind in "iu" for s in scores):
        return [
            f"{stage}: the scores are integers from {low:g} to {high:g}, and are taken as they "
            "are. If they are quantised, they need their scale and zero point. "
            + (
                "Set quantisation."
                if stage == "dense"
                else "The dense stage takes them, as its option quantisation."
            )
        ]
    if activation == "none" and low < -0.5:
        return [
            f"{stage}: the scores include negative values and look like logits. If they are, set "
            "activation to sigmoid or softmax: thresholds apply to the values as they are."
        ]
    if activation == "none" and expects_fractions and high > 1.5:
        return [
            f"{stage}: some scores are far above 1, such as {high:.3g}, and score_threshold is "
            f"{threshold:g}. {hint or 'If they are logits, set activation.'}"
        ]
    if activation != "none" and 0 <= low < high <= 1:
        return [
            f"{stage}: all scores lie in 0..1 and look like probabilities, yet activation is "
            f"{activation}. If they are, set activation to none."
        ]
    return []


def _real(boxes: Array) -> Array:
    """Rows from all over the table, as in `_sample`."""
    boxes = boxes[:: (boxes.size // _SAMPLE) | 1]
    return boxes[np.isfinite(boxes).all(axis=1) & boxes.any(axis=1)]  # zero rows are padding


def look_like_sizes(boxes: Array) -> bool:
    """Whether the last two of four columns are too often below the first two to be corners."""
    boxes = _real(boxes)
    return len(boxes) > 1 and bool((boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 0.25)


def look_like_corners(boxes: Array) -> bool:
    """Whether they never are, which widths and heights would be."""
    boxes = _real(boxes)
    return len(boxes) >= _ENOUGH and bool((boxes[:, 2:] >= boxes[:, :2]).all())


def look_like_radians(angles: Array) -> bool:
    return bool(0 < np.abs(_sample(angles)).max(initial=0) <= 2 * math.pi + 1e-3)


def box_warnings(stage: str, boxes: Array, box_format: str, pixel_offset: bool) -> list[str]:
    """For (N, 4) upright boxes."""
    warnings = []
    sizes, corners = "box_format to xywh or cxcywh", "box_format to xyxy"
    if stage == "dense":
        sizes, corners = "box to centre_size", "box to corners"
    if box_format == "xyxy" and look_like_sizes(boxes):
        warnings.append(
            f"{stage}: many boxes have x2 < x1 or y2 < y1. If the last two columns are width and "
            f"height, set {sizes}."
        )
    if box_format != "xyxy" and look_like_corners(boxes):
        warnings.append(
            f"{stage}: every width exceeds x and every height y, as corners would. If the columns "
            f"are x1, y1, x2, y2, set {corners}."
        )
    if pixel_offset and look_like_fractions(boxes):
        warnings.append(
            f"{stage}: the boxes look like fractions of the image, and pixel_offset adds a whole "
            "image to each side. Set pixel_offset to false."
        )
    return warnings


def look_like_fractions(boxes: Array) -> bool:
    return len(real := _real(boxes)) > 1 and bool(np.abs(real).max() <= 2)


def fraction_warnings(stage: str, boxes: Array, remedy: str) -> list[str]:
    """For (N, 4) boxes that a head takes to be in pixels."""
    if look_like_fractions(boxes):
        return [
            f"{stage}: the boxes look like 0..1, as in exports for TFLite, and are taken for "
            f"pixels. {remedy}"
        ]
    return []


def angle_warnings(stage: str, angles: Array, given: str | None) -> list[str]:
    """`given` is the `angle` option, or None if it was left out."""
    if given is None and look_like_radians(angles):
        return [
            f"{stage}: all angles are within one turn in radians, and are read as degrees. Set "
            "angle to cw_radians or ccw_radians, or to cw_degrees if they are degrees."
        ]
    largest = np.abs(_sample(angles)).max(initial=0)
    if given is not None and given.endswith("radians") and largest > 8 * math.pi:
        return [
            f"{stage}: angle is {given}, but some angles exceed four turns. If they are degrees, "
            f"set angle to {given.replace('radians', 'degrees')}."
        ]
    return []


def box3d_warnings(stage: str, boxes: Array) -> list[str]:
    """For (N, 7) 3D boxes."""
    if np.abs(_sample(boxes[:, 6])).max(initial=0) > 8 * math.pi:
        return [f"{stage}: some yaws exceed four turns. A box3d's yaw is in radians, not degrees."]
    if len(real := _real(boxes)) >= _ENOUGH and (real[:, 3:6] <= 0).any(axis=1).mean() > 0.5:
        return [
            f"{stage}: most 3D boxes have a side of zero or less. The columns must be the centre's "
            "x, y and z, then length, width, height and yaw."
        ]
    return []


def image_shape_warnings(stage: str, image_shape: Array, anchors: Array) -> list[str]:
    """Anchors cover the padded image, so an image that sticks out of them is suspect."""
    corners, sizes = anchors.reshape(-1, anchors.shape[-1]), image_shape.reshape(-1, 2)
    if corners.shape[1] != 4 or len(corners) < _ENOUGH or not len(sizes):
        return []
    probes = np.concatenate([corners[:: (len(corners) // 256) | 1], corners[-1:]]).astype(float)
    covered = ((probes[:, :2] + probes[:, 2:]) / 2).max(axis=0)[::-1]
    if (covered <= 2).all() and (sizes > 16).all():
        return [f"{stage}: anchors look like fractions of the image; they must be in pixels."]
    if (covered > 16).all() and (sizes <= 2).all():
        return [f"{stage}: image_shape must be a height and width in pixels, but is at most 2."]
    reach = 1.15 * covered + 32
    if (sizes > reach).any() and (sizes[:, ::-1] <= reach).all():
        return [
            f"{stage}: image_shape fits the anchors only with its columns swapped. It must be "
            "height, then width."
        ]
    return []
