"""What the stages that fit poses read: per-pixel maps, cameras and models."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from detpost.backend.correspond import Maps
from detpost.base.arrays import Array, astype, is_tensor, like, namespace, to_numpy
from detpost.base.options import Integer, option
from detpost.detections import Detections
from detpost.ops.poses.scene import read_label_map
from detpost.ops.stage import Arrays, Stage

MOST_CLASSES = 2**16
_USUAL_CLASSES = 256
_LARGEST_COORDINATE = 5
"""Metres. A model whose usual coordinate is larger is more likely in millimetres."""

CAMERA_INPUTS = {
    "intrinsics": "(B, 3, 3) or (3, 3) the camera matrix, in the pixels of the maps or keypoints",
    "distortion": "(B, D) or (D,) optional: OpenCV's k1, k2, p1, p2, then k3, then k4, k5, k6",
}
_BATCH_RANKS = {
    "label_map": 3,
    "vertex_map": 4,
    "coordinate_map": 4,
    "depth_map": 3,
    "intrinsics": 3,
    "distortion": 2,
}


def min_pixels_option() -> Any:
    return option(50, Integer(0), "An object takes part if it has more pixels than this.")


def max_points_option() -> Any:
    text = "Use at most this many of an object's pixels, from all over it."
    return option(4096, Integer(4), text, nullable=True)


def seed_option() -> Any:
    return option(0, Integer(0), "Chooses the samples. The same seed gives the same result.")


def int32(value: int | None) -> int:
    """A limit for the extension. None is no limit."""
    return min(2**31 - 1, 2**31 if value is None else value)


def batch_axes(arrays: Arrays) -> dict[str, bool]:
    present = [name for name in _BATCH_RANKS if arrays.get(name) is not None]
    return {name: np.ndim(arrays[name]) == _BATCH_RANKS[name] for name in present}


def label_batch(stage: Stage, arrays: Arrays) -> Array:
    """label_map, with its batch axis."""
    labels = read_label_map(stage, arrays)[0]
    return labels if labels.ndim == 3 else labels[None]


def channels_last(stage: Stage, arrays: Arrays, name: str, labels: Array, channels: str) -> Array:
    """A view (B, H, W, channels) of a map that goes with the labels (B, H, W)."""
    given = stage.need(arrays, name)
    values = given[None] if given.ndim == 3 else given
    images, height, width = labels.shape
    if values.ndim == 4 and tuple(values.shape[:3]) == (images, height, width):
        return values
    if values.ndim == 4 and (values.shape[0], *values.shape[2:]) == (images, height, width):
        return namespace(values).moveaxis(values, 1, 3)
    expected = (
        f"({images}, {height}, {width}, {channels}) or ({images}, {channels}, {height}, {width}), "
        "to match label_map"
    )
    raise stage.wrong_shape(name, given, expected)


def coordinates(stage: Stage, arrays: Arrays, labels: Array) -> Array:
    points = channels_last(stage, arrays, "coordinate_map", labels, "3")
    if points.shape[3] != 3:
        raise stage.input_error(f"coordinate_map has {points.shape[3]} channels, and needs 3.")
    return points


def counted_maps(
    stage: Stage, labels: Array, values: Array, classes: int | None, device: str | None
) -> Maps:
    """`classes` is how many the model has, if an array says so."""
    maps = Maps(labels, values, device)
    if not maps.count(classes or _USUAL_CLASSES)[:, 0].any():
        return maps
    on_host = to_numpy(labels)
    lowest, highest = int(on_host.min()), int(on_host.max())
    limit = classes or MOST_CLASSES
    if lowest < 0 or highest >= limit:
        reason = "model_keypoints has rows for" if classes else "there can only be"
        raise stage.input_error(
            f"label_map holds {lowest if lowest < 0 else highest}, but {reason} the labels 0 to "
            f"{limit - 1}. Set ignored pixels to 0, the background."
        )
    maps.count(highest + 1)
    return maps


def read_cameras(stage: Stage, arrays: Arrays, images: int) -> Array:
    """(B, 13) float64 on the host: fx, skew, px, fy, py, and eight coefficients of distortion."""
    matrices = astype(to_numpy(stage.need(arrays, "intrinsics")), "float64")
    if matrices.shape not in ((images, 3, 3), (3, 3), (1, 3, 3)):
        raise stage.wrong_shape("intrinsics", matrices, f"({images}, 3, 3) or (3, 3)")
    for fx, skew, px, below, fy, py, *last_row in matrices.reshape(-1, 9).tolist():
        if (
            [below, *last_row] != [0, 0, 0, 1]
            or not fx * fy
            or not isfinite(fx + skew + px + fy + py)
        ):
            raise stage.input_error(
                "intrinsics must be finite, and have the rows (fx, skew, px), (0, fy, py) and "
                f"(0, 0, 1) with fx and fy not 0; got {[fx, skew, px, below, fy, py, *last_row]}. "
                "A transposed matrix must be turned back."
            )
    cameras = np.zeros((images, 13))
    cameras[:, :5] = matrices.reshape(-1, 9)[:, [0, 1, 2, 4, 5]]
    if arrays.get("distortion") is not None:
        given = astype(to_numpy(stage.need(arrays, "distortion")), "float64")
        lenses = given.T if given.ndim == 2 and given.shape[1] == 1 else np.atleast_2d(given)
        if lenses.shape not in [(rows, size) for rows in (1, images) for size in (4, 5, 8)]:
            raise stage.wrong_shape("distortion", given, f"({images}, D) or (D,), with D 4, 5 or 8")
        if not np.isfinite(lenses).all():
            raise stage.input_error("distortion must be finite.")
        cameras[:, 5 : 5 + lenses.shape[1]] = lenses
    return cameras


def model_rows(stage: Stage, arrays: Arrays, name: str, labels: Array) -> tuple[Array, Array]:
    """A model (C, N, 3) on the host, and its row for each label. One of (N, 3) serves them all."""
    model = astype(to_numpy(stage.need(arrays, name)), "float64")
    if model.ndim not in (2, 3) or model.shape[-1] != 3:
        raise stage.wrong_shape(name, model, "(C, N, 3), indexed by label, or (N, 3)")
    if model.ndim == 2:
        return model[None], np.zeros_like(labels)
    if (outside := (labels < 0) | (labels >= len(model))).any():
        raise stage.input_error(
            f"{name} has {len(model)} rows, and none for label {labels[outside][0]}. It is indexed "
            "by the label as it is at this stage, so relabel afterwards."
        )
    return model, labels


def unit_warnings(stage: Stage, name: str, points: Array) -> list[str]:
    sample = np.abs(astype(points.flat[:: (points.size >> 14) | 1], "float32"))
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if sample.size and np.median(sample) > _LARGEST_COORDINATE:
        return [f"{stage.name}: {name} looks like millimetres. It must be in metres, as poses are."]
    return []


def of_regions(
    shape: Sequence[int], image: Array, labels: Array, boxes: Array, scores: Array, **more: Any
) -> Detections:
    """A ranked result on the host. Its source index is the cell at the centre of the box."""
    images, height, width = shape
    x, y = ((boxes[:, :2] + boxes[:, 2:]) // 2).astype(np.int64).T
    frame = np.full((images, 2), (height, width), np.float32)
    rows = boxes, scores, labels, image, y * width + x
    unranked = Detections(*rows, np.arange(images), frame, **more)
    return unranked.reordered(np.lexsort((-scores, image)))


def placed_like(detections: Detections, model: Array) -> Detections:
    """A result on the host, with its arrays of the same kind as `model`, on its device.

    They go there in one copy, which takes as long as that of each would.
    """
    if not is_tensor(model):
        return detections
    arrays = {name: array for name, array in detections.arrays().items() if name != "image_ids"}
    order = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # keeps them aligned
    whole = np.concatenate([arrays[name].ravel().view(np.uint8) for name in order])
    parts = like(whole, model).split([arrays[name].nbytes for name in order])
    for name, part in zip(order, parts, strict=True):
        dtype = getattr(namespace(model), arrays[name].dtype.name)
        values = part.view(dtype) if len(part) else part.new_empty(0, dtype=dtype)
        arrays[name] = values.view(arrays[name].shape)
    extras = {name[4:]: arrays.pop(name) for name in order if name.startswith("row.")}
    return detections.replace(
        **arrays, row_extras={name: extras[name] for name in detections.row_extras}
    )
