"""One image of a result as a `supervision.Detections`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detpost.base.errors import InputError, warn
from detpost.base.libraries import library
from detpost.detections import masks
from detpost.detections.classes import name_table, number_names
from detpost.detections.fields import RECORD, as_keypoints
from detpost.detections.geometry import converted, need_boxes
from detpost.detections.joining import joined
from detpost.detections.schema import FORMAT_VERSION
from detpost.detections.table import DetectionTable, Table

_NAMES, _QUADS, _TRACKS = "class_name", "xyxyxyxy", "track_id"
_POINTS, _POINT_SCORES = "keypoints_xy", "keypoints_confidence"


def to_supervision(detections: DetectionTable) -> Any:
    supervision, detections = library("supervision", "to_supervision"), detections.numpy()
    if detections.image_count != 1:
        raise InputError(
            f"supervision's Detections are of one image, and this result has "
            f"{detections.image_count}. Pick one with .image(ID), or loop over .by_image()."
        )
    need_boxes(detections, "supervision", ("image", "network"))
    data = {name: np.array(a) for name, a in detections.row_extras.items() if name != RECORD}
    tracks = data.get(_TRACKS)
    is_tracked = tracks is not None and tracks.ndim == 1 and tracks.dtype.kind in "iu"
    data["source_index"] = detections.source_index.copy()
    if detections.class_names is not None:
        data[_NAMES] = np.array(detections.label_names(), str)
    if detections.box_format != "xyxy":
        data[_QUADS] = converted(detections, "quad").reshape(-1, 4, 2)
    if detections.keypoints is not None:
        data[_POINTS] = detections.keypoints[..., :2].copy()
        data[_POINT_SCORES] = detections.keypoints[..., 2].copy()
    return supervision.Detections(
        xyxy=converted(detections, "xyxy").copy(),  # Its own functions move boxes in place.
        mask=None if detections.masks is None else detections.bitmaps(),
        confidence=detections.scores.copy(),
        class_id=detections.labels.copy(),
        tracker_id=data.pop(_TRACKS) if is_tracked else None,
        data=data,
    )


def from_supervision(kind: type[Table], images: Any) -> Table:
    images = images if isinstance(images, Sequence) else [images]
    return joined([_one_image(kind, image) for image in images] or [kind.empty()])


def _one_image(kind: type[Table], other: Any) -> Table:
    if not hasattr(other, "xyxy"):
        raise InputError(f"from_supervision takes its Detections, got {type(other).__name__}.")
    data = {name: np.asarray(values) for name, values in other.data.items()}
    data = {name: array for name, array in data.items() if array.ndim}
    arrays = {"boxes": other.xyxy, "scores": other.confidence, "labels": other.class_id}
    arrays |= {"source_index": data.pop("source_index", None), f"row.{_TRACKS}": other.tracker_id}
    if _QUADS in data:
        arrays["boxes"] = data.pop(_QUADS).reshape(-1, 8)
    if _NAMES in data:
        names = list(map(str, data.pop(_NAMES).tolist()))
        if other.class_id is None:
            arrays["labels"], arrays["class_names"] = number_names(names)
            arrays["numbered"] = False
        else:
            arrays["class_names"] = name_table(zip(other.class_id.tolist(), names, strict=True))
            if arrays["class_names"] is None and any(names):
                warn("the class names are an extra, since class_id does not tell them apart.")
                data[_NAMES] = np.array(names, str)
    if _POINTS in data:
        arrays["keypoints"] = as_keypoints(_POINTS, data.pop(_POINTS))
        arrays["keypoints"][..., 2] = data.pop(_POINT_SCORES, 1)
    if other.mask is not None:
        arrays["masks"] = masks.from_bitmaps(other.mask, "mask")
        arrays["image_shape"] = np.array([other.mask.shape[1:]], np.float32)
    arrays |= {f"row.{name}": array for name, array in data.items()}
    arrays["format_version"] = FORMAT_VERSION
    return kind.from_arrays({n: a for n, a in arrays.items() if a is not None}).ranked()
