"""Whether a result and its truth measure in the same coordinates."""

from dataclasses import replace

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.detections import Detections
from detpost.detections.geometry import to_quads
from detpost.detections.moving import moved_fields
from detpost.evaluate.geometry import enclosing
from detpost.evaluate.truth.truth import Truth
from detpost.formats.text.yolo import LARGEST_UNIT
from detpost.ops.input_checks import look_like_sizes

_RESCALE = "Add a rescale stage to the config, or run one on the result."
_SAMPLE = 4096
_CONVERT = " For YOLO text, `detpost convert --images` does that."


def in_one_frame(
    detections: Detections, truth: Truth, rows: Array, compare_sizes: bool = True
) -> tuple[Detections, Truth]:
    """Truth in 0..1 is scaled to meet results in pixels. `rows` are their images in the truth."""
    objects = truth.objects
    space = _space(detections)
    if objects.space == "unit" and space in ("image", "unknown"):
        truth = _in_pixels(truth, detections, rows) if len(detections) else truth
        _compare_ranges(detections, truth.objects)
        return detections, truth
    if space in ("network", "unit") and space != _space(objects) and len(objects):
        where = "the pixels of the network's input" if space == "network" else "0..1 (unit space)"
        raise InputError(
            f"the boxes are still in {where}, and the ground truth's are not. {_RESCALE}"
            + _CONVERT * (space == "unit")
        )
    if _space(objects) == "unit":
        return detections, replace(truth, objects=objects.replace(space="unit"))
    if objects.space == "network" and space == "image":
        raise InputError(f"the ground truth is in the pixels of a network's input. {_RESCALE}")
    sized = detections.image_shape is not None and objects.image_shape is not None
    if compare_sizes and sized and len(rows):
        _compare_sizes(detections, objects.image_shape[rows])
    _compare_ranges(detections, objects)
    for side, boxes in (("results", detections.boxes), ("ground truth", objects.boxes)):
        if boxes.shape[1] == 4 and look_like_sizes(boxes[:: 1 + len(boxes) // _SAMPLE]):
            warn(f"many boxes of the {side} end before they begin. Are they xywh? See box_format.")
    return detections, truth


def _compare_ranges(detections: Detections, objects: Detections) -> None:
    """Formats such as COCO's say that their boxes are in pixels, whatever was put into them."""
    if not len(detections) or not len(objects):
        return
    own, true = _in_unit_range(detections), _in_unit_range(objects)
    if own and not true:
        warn(f"the results' boxes look like 0..1, and the truth's are pixels. {_RESCALE}")
    elif true and not own:
        warn(
            "the ground truth's boxes look like 0..1, but its format has pixels, as the results "
            "do. Multiply them by the width and height of their images."
        )


def _space(detections: Detections) -> str:
    if detections.space != "unknown" or not len(detections):
        return detections.space
    return "unit" if _in_unit_range(detections) else "unknown"


def _in_unit_range(detections: Detections) -> bool:
    if detections.box_format != "rotated" and detections.boxes[0].max() > LARGEST_UNIT:
        return False  # Spares boxes in pixels a pass over them all.
    reach = np.nan_to_num(np.abs(enclosing(detections.boxes))).max(axis=1)
    return bool(reach.max() <= LARGEST_UNIT and np.median(reach) <= 1.5)


def _in_pixels(truth: Truth, detections: Detections, rows: Array) -> Truth:
    objects = truth.objects
    sizes = objects.image_extras.get("image_hw", objects.image_shape)
    if sizes is None:
        sizes = np.zeros((objects.image_count, 2))
        if (known := detections.image_extras.get("image_hw", detections.image_shape)) is not None:
            sizes[rows] = known
    scale = sizes[objects.image_index, ::-1]
    if not (scale > 0).all():
        raise InputError(
            "the ground truth is in 0..1, and the size of image "
            f"{objects.image_ids[objects.image_index[scale.min(axis=1).argmin()]]} is not known. "
            "Pass --images with the folder of photographs, or a table of their sizes."
        )
    boxes = to_quads(objects.boxes) if objects.box_format == "rotated" else objects.boxes
    boxes = boxes * np.tile(scale, boxes.shape[1] // 2)
    fields = moved_fields(objects, sizes[:, ::-1], 0 * sizes, sizes)
    objects = objects.replace(boxes=boxes, image_shape=sizes, space="image", **fields)
    return replace(truth, objects=objects)


@np.errstate(all="ignore")
def _compare_sizes(detections: Detections, sizes: Array) -> None:
    differing = (np.abs(detections.image_shape - sizes) > 1).any(axis=1) & (sizes > 0).all(axis=1)
    if differing.any():
        row = differing.argmax()
        own, true = detections.image_shape[row], sizes[row]
        hint = (
            "Height and width are swapped in image_hw." if (own[::-1] == true).all() else _RESCALE
        )
        warn(
            f"the results take image {detections.image_ids[row]} "
            f"to be {own[0]:g} high and {own[1]:g} "
            f"wide, and the ground truth {true[0]:g} and {true[1]:g}. {hint}"
        )


def check_distances(detections: Detections, truth: Truth) -> None:
    distances = [
        np.linalg.norm(x.poses[:, 4:].astype(float), axis=1) for x in (detections, truth.objects)
    ]
    distances = [values[values > 0] for values in distances]
    if all(map(len, distances)):
        own, true = map(np.median, distances)
        if max(own, true) > 100 * min(own, true):
            raise InputError(
                f"the results are about {own:.3g} m from the camera, and the truth {true:.3g} "
                "m: millimetres against metres? Poses are in metres, but in BOP's files in "
                "millimetres. --gt-unit sets the truth's unit."
            )
