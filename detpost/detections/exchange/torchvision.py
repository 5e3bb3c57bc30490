"""A result as the dictionaries, one for each image, that torchvision's detectors return."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detpost.base.arrays import (
    Array,
    arange,
    as_array,
    astype,
    full,
    is_floating,
    is_tensor,
    like,
    namespace,
)
from detpost.base.errors import InputError
from detpost.detections import masks
from detpost.detections.fields import as_keypoints
from detpost.detections.joining import joined
from detpost.detections.schema import checked_ids
from detpost.detections.table import DetectionTable, Table

_MASK_THRESHOLD = 0.5


def to_torchvision(detections: DetectionTable) -> list[dict[str, Any]]:
    if detections.box_format != "xyxy":
        raise InputError(
            f"torchvision's detectors have upright boxes, and these are {detections.box_format}. "
            "For the boxes around them, see boxes_as('xyxy')."
        )
    detections = detections if is_tensor(detections.scores) else detections.to("cpu")
    return [_dictionary(image) for _, image in detections.by_image()]


def _dictionary(image: DetectionTable) -> dict[str, Any]:
    own = {"boxes": image.boxes, "labels": image.labels, "scores": image.scores}
    if image.keypoints is not None:
        own["keypoints"], own["keypoints_scores"] = image.keypoints.clone(), image.keypoints[..., 2]
        own["keypoints"][..., 2] = (image.keypoints != 0).any(-1)
    if image.masks is not None:
        own["masks"] = image.bitmaps()
    return {n: a for n, a in image.row_extras.items() if is_tensor(a)} | own


def from_torchvision(
    kind: type[Table], images: Mapping[str, Any] | Sequence[Mapping[str, Any]]
) -> Table:
    images = [images] if isinstance(images, Mapping) else images
    parts = [_one_image(kind, entries, number) for number, entries in enumerate(images)]
    # An entry such as orig_size fits the rows of an image with two boxes by chance.
    unfit = {
        name
        for part, each in zip(parts, images, strict=True)
        for name in each.keys() - part.row_extras.keys()
    }
    for part in parts:
        part.row_extras = {n: a for n, a in part.row_extras.items() if n not in unfit}
    return joined(parts or [kind.empty()]).ranked()


def _one_image(kind: type[Table], entries: Mapping[str, Any], number: int) -> Table:
    if not isinstance(entries, Mapping) or "boxes" not in entries:
        raise InputError("from_torchvision takes a dictionary with 'boxes' for each image.")
    left = {name: _plain(as_array(value)) for name, value in entries.items()}
    boxes = left.pop("boxes")
    boxes = boxes.reshape(0, 4) if tuple(boxes.shape) == (0,) else boxes
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"image {number}: boxes must be (N, 4), got {tuple(boxes.shape)}.")
    count = len(boxes)

    def take(name: str, *axes: int) -> Array:
        array = left.pop(name, None)
        if array is not None and (array.ndim not in axes or len(array) != count):
            raise InputError(f"image {number} has {count} boxes, and {name} {tuple(array.shape)}.")
        return array

    scores, labels, zeros = take("scores", 1), take("labels", 1), full((count,), 0, "int64", boxes)
    if labels is not None and is_floating(labels) and (labels != labels.round()).any():
        raise InputError(f"image {number}: labels must hold whole numbers.")
    detections = kind(
        boxes=boxes if is_floating(boxes) and boxes.itemsize == 8 else astype(boxes, "float32"),
        scores=astype(zeros + 1 if scores is None else like(scores, boxes), "float32"),
        labels=zeros if labels is None else astype(like(labels, boxes), "int64"),
        image_index=zeros + 0,
        source_index=arange(count, boxes),
        image_ids=checked_ids(left.pop("image_id", number), 1),
    )
    if (points := take("keypoints", 3)) is not None:
        detections.keypoints = like(as_keypoints("keypoints", points), boxes)
        if (point_scores := take("keypoints_scores", 2)) is not None:
            detections.keypoints[..., 2] = like(point_scores, boxes)
    if (bitmaps := take("masks", 3, 4)) is not None:
        bitmaps = bitmaps > _MASK_THRESHOLD if is_floating(bitmaps) else bitmaps
        detections.masks = masks.from_bitmaps(bitmaps)
        detections.image_shape = like(np.array([bitmaps.shape[-2:]], np.float32), boxes)
    detections.row_extras = {n: a for n, a in left.items() if tuple(a.shape[:1]) == (count,)}
    return detections


def _plain(array: Any) -> Array:
    """Without a gradient, and no longer one of torchvision's own kinds of tensor."""
    if not is_tensor(array):
        return array
    if not (stated := str(getattr(array, "format", "XYXY"))).endswith("XYXY") or "XYXYXY" in stated:
        raise InputError(f"the boxes must be XYXY, got {stated}.")
    return array.as_subclass(namespace(array).Tensor).detach()
