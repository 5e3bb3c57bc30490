"""What a metric compares: boxes, masks or keypoints."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from detpost.backend.match import Masks, Overlap, box_overlap, keypoint_overlap, mask_overlap
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.detections import Detections, Ragged, masks
from detpost.detections.fields import COCO_SIGMAS
from detpost.detections.geometry import areas
from detpost.detections.moving import moved_fields
from detpost.evaluate.geometry import enclosing, in_one_format
from detpost.evaluate.metrics.protocols import Protocol
from detpost.evaluate.truth.truth import Truth
from detpost.formats.text.shapes import with_masks

MASK_FRAME = "mask_frame"
"""The row extra with the height and width that a result's mask is on."""

# The share of its box that a person fills, as xtcocotools takes it for labels without an area.
_FILLED_SHARE = 0.53


class Measures(NamedTuple):
    overlap: Overlap
    areas: Array
    true_areas: Array
    """Both decide the size ranges."""


def measures(detections: Detections, truth: Truth, protocol: Protocol) -> Measures:
    """Both are on the same images, and in one frame."""
    objects = truth.objects
    if protocol.compares == "boxes":
        boxes, true_boxes = in_one_format(detections.boxes, objects.boxes)
        in_pixels = boxes.shape[1] == 4 and objects.space != "unit"
        if protocol.one_based and in_pixels:
            boxes = boxes + np.array([1, 1, 0, 0])
        overlap = box_overlap(boxes, true_boxes, protocol.pixel_offset and in_pixels)
        return Measures(overlap, areas(boxes), _stated_areas(objects, lambda: areas(true_boxes)))
    if objects.space == "unit" and len(detections):
        sizes = objects.image_extras.get("image_hw", objects.image_shape)
        if sizes is None or not (sizes[objects.image_index] > 0).all():
            raise InputError(
                f"{protocol.compares} are compared in pixels, and both sides are in 0..1. Pass "
                "--images with the folder of photographs, or a table of their sizes."
            )
        detections, objects = _in_pixels(detections, sizes), _in_pixels(objects, sizes)
        truth = replace(truth, objects=objects)
    if protocol.compares == "masks":
        return _masks(detections, truth)
    return _keypoints(detections, objects, protocol.sigmas)


def _stated_areas(side: Detections, measured: Callable[[], Array]) -> Array:
    """The row extra `area` where it has a number, and elsewhere what `measured` gives."""
    stated = side.row_extras.get("area")
    if stated is None or stated.ndim != 1 or stated.dtype.kind not in "iuf":
        return measured()
    gaps = np.isnan(stated)
    return np.where(gaps, measured(), stated) if gaps.any() else stated


def _in_pixels(side: Detections, sizes: Array) -> Detections:
    scale = sizes[side.image_index, ::-1]
    points = moved_fields(side.replace(masks=None), sizes[:, ::-1], 0 * sizes, sizes)
    boxes = enclosing(side.boxes) * np.tile(scale, 2)
    return side.replace(boxes=boxes, image_shape=sizes, space="image", **points)


def with_mask_frames(detections: Detections) -> Detections:
    """With MASK_FRAME if it has masks. Moving it onto other images may lose its `image_shape`."""
    if detections.masks is None:
        return detections
    frames = {MASK_FRAME: detections.image_shape[detections.image_index]}
    return detections.replace(row_extras=detections.row_extras | frames)


def with_true_masks(truth: Truth) -> Truth:
    """Polygons are filled now if their images' sizes are known, so that it is done only once."""
    return truth if truth.objects.space == "unit" else _filled(truth)


def _filled(truth: Truth) -> Truth:
    objects = truth.with_masks().objects
    if objects.masks is None and len(objects):
        more = "" if objects.image_shape is not None else " Polygons need --images for their sizes."
        raise InputError(f"this metric compares masks, and the ground truth has none.{more}")
    if objects.masks is not None:
        if lacking := np.count_nonzero((objects.masks.lengths == 0) & ~truth.flag("iscrowd")):
            raise InputError(
                f"this metric compares masks, and {lacking:,} of the {len(objects):,} true objects "
                "have none."
            )
        area = _stated_areas(objects, partial(masks.areas, objects.masks))
        objects = objects.replace(row_extras=objects.row_extras | {"area": area})
    return replace(truth, objects=objects)


def _masks(detections: Detections, truth: Truth) -> Measures:
    objects = truth.objects
    if objects.masks is None and objects.space != "unit":
        objects = _filled(truth).objects
    frames = objects.image_shape
    frames = np.zeros((objects.image_count, 2)) if frames is None else frames
    own = detections.row_extras.get(MASK_FRAME, true := frames[detections.image_index])
    if detections.masks is None:
        detections = with_masks(detections.replace(image_shape=frames))
    if detections.masks is None and len(detections):
        raise InputError("this metric compares masks, and the results have none.")
    for row in np.flatnonzero((own != true).any(axis=1) & own.all(axis=1) & true.all(axis=1)):
        raise InputError(
            f"the masks of image {detections.image_ids[detections.image_index[row]]} are "
            f"{own[row, 0]:g} high and {own[row, 1]:g} wide, and the true ones {true[row, 0]:g} "
            f"and {true[row, 1]:g}. A rescale stage brings masks to the photograph's size."
        )

    def native(side: Detections) -> Masks:
        runs = side.masks or Ragged.from_lengths(np.zeros(0), np.zeros(len(side), int))
        return Masks(runs.data, runs.offsets, frames[side.image_index, 0])

    # As in pycocotools, a detection has the size of its box, unless it came without one.
    area = _stated_areas(detections, lambda: areas(detections.boxes.astype(np.float64)))
    true_area = objects.row_extras.get("area", np.zeros(len(objects)))
    return Measures(mask_overlap(native(detections), native(objects)), area, true_area)


def _keypoints(detections: Detections, objects: Detections, sigmas: Sequence[float]) -> Measures:
    counts = set()
    for name, side in (("ground truth has", objects), ("results have", detections)):
        if len(side) and side.keypoints is None:
            raise InputError(f"this metric compares keypoints, and the {name} none.")
        counts |= {side.keypoints.shape[1]} if len(side) else set()
    if len(counts) > 1:
        raise InputError(
            f"the results have {detections.keypoints.shape[1]} keypoints for each object, and the "
            f"ground truth {objects.keypoints.shape[1]}."
        )
    count = counts.pop() if counts else len(sigmas or COCO_SIGMAS)
    spreads = np.array(sigmas or COCO_SIGMAS)
    if len(spreads) not in (1, count):
        raise ConfigError(
            f"the objects have {count} keypoints, and there are {len(spreads)} sigmas"
            f"{'' if sigmas else ' for the people of COCO'}. Pass --sigmas, with one for each "
            "keypoint or one for all."
        )
    points, true_points = (
        x.keypoints if len(x) else np.zeros((0, count, 3)) for x in (detections, objects)
    )
    boxes = enclosing(objects.boxes)
    true_area = _stated_areas(objects, lambda: _FILLED_SHARE * areas(boxes))
    overlap = keypoint_overlap(points, true_points, boxes, true_area, np.resize(spreads, count))
    return Measures(overlap, areas(detections.boxes.astype(np.float64)), true_area)
