"""Boxes and rotations in other forms: sizes, corners, matrices and quaternions."""

import numpy as np

from detpost.backend.boxes import ANGLES
from detpost.base.arrays import (
    Array,
    astype,
    concatenate,
    dtype_name,
    full,
    like,
    namespace,
    to_numpy,
)
from detpost.base.errors import ConfigError, InputError
from detpost.detections.fields import BOX_COLUMNS
from detpost.detections.table import DetectionTable

_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def to_corners(boxes: Array, box_format: str) -> Array:
    """xywh and cxcywh as xyxy; the result's own formats as they are."""
    with np.errstate(all="ignore"):
        if box_format == "xywh":
            corners = boxes.copy()  # A column at a time is several times faster than two.
            corners[:, 2] += boxes[:, 0]
            corners[:, 3] += boxes[:, 1]
            return corners
        if box_format == "cxcywh":
            return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return boxes


def in_degrees(boxes: Array, angle: str) -> Array:
    """Rotated boxes with their angles as the kernels convert them, which leaves no -0.0."""
    with np.errstate(all="ignore"):
        return np.hstack([boxes[:, :4], boxes[:, 4:] * ANGLES[angle] + 0.0])


def from_corners(boxes: Array, box_format: str) -> Array:
    """xyxy as xywh or cxcywh."""
    low, high = boxes[:, :2].astype(np.float64), boxes[:, 2:].astype(np.float64)
    with np.errstate(all="ignore"):
        return np.hstack([low if box_format == "xywh" else (low + high) / 2, high - low])


def to_quads(boxes: Array) -> Array:
    """(M, 8) corners, clockwise on the screen from the box's own top left."""
    boxes = boxes.astype(np.float64)
    if boxes.shape[1] == 7:
        raise InputError("3D boxes (box3d) have no outline on an image, which this needs.")
    if boxes.shape[1] != 5:
        return boxes if boxes.shape[1] == 8 else boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    with np.errstate(all="ignore"):
        radians = np.radians(boxes[:, 4:] % 360)
        # Rounded, so that right angles are exact.
        cos, sin = np.cos(radians).round(15), np.sin(radians).round(15)
        dx, dy = (boxes[:, [2 + axis]] / 2 * _CORNER_SIGNS[:, axis] for axis in (0, 1))
        x, y = boxes[:, :1] + dx * cos - dy * sin, boxes[:, 1:2] + dx * sin + dy * cos
    return np.stack([x, y], axis=2).reshape(-1, 8)


def converted(detections: DetectionTable, box_format: str, angle: str = "cw_degrees") -> Array:
    """See `Detections.boxes_as`."""
    boxes, own_format = detections.boxes, detections.box_format
    if angle not in ANGLES:
        raise ConfigError(f"angle must be one of {', '.join(ANGLES)}; got {angle!r}.")
    if box_format not in BOX_COLUMNS:
        raise ConfigError(f"box_format is one of {', '.join(BOX_COLUMNS)}; got {box_format!r}.")
    if box_format == own_format and (box_format != "rotated" or angle == "cw_degrees"):
        return boxes
    formats = own_format, box_format
    if "none" in formats or "box3d" in formats or formats == ("quad", "rotated"):
        held = "bare poses" if boxes is None else f"{own_format} boxes"
        raise InputError(f"{held} cannot be given as {box_format}.")
    dtype = dtype_name(boxes)
    if box_format == own_format:
        return concatenate([boxes[:, :4], boxes[:, 4:] / ANGLES[angle] + 0.0], axis=1)
    if own_format != "xyxy":  # On the host for tensors too: a GPU's sine rounds differently.
        corners = to_quads(to_numpy(boxes))
        points = corners.reshape(-1, 4, 2)
        around = np.hstack([points.min(axis=1), points.max(axis=1)])
        boxes = astype(like(corners if box_format == "quad" else around, boxes), dtype)
    elif box_format == "quad":
        return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    if box_format in ("xyxy", "quad"):
        return boxes
    low, high = boxes[:, :2], boxes[:, 2:]
    no_angle = full((len(boxes), int(box_format == "rotated")), 0, dtype, boxes)
    with np.errstate(all="ignore"):
        first = low if box_format == "xywh" else low / 2 + high / 2
        return concatenate([first, high - low, no_angle], axis=1)


def need_boxes(
    detections: DetectionTable, format: str, spaces: tuple[str, ...] = ("image",)
) -> None:
    """Refuse a result whose numbers a reader of this format would take for something else."""
    if detections.boxes is None:
        raise InputError(
            f"{format} holds boxes, but this result has only poses. Write bop, csv, jsonl or npz."
        )
    if detections.box_format == "box3d":
        raise InputError(f"{format} holds boxes on an image, and these are 3D (box3d). Write npz.")
    if detections.space not in (*spaces, "unknown"):
        raise InputError(
            f"{format} boxes are measured on the photograph, "
            f"but these are in {detections.space} space. "
            "Add a rescale stage, with --images if the input does not give the photographs' sizes."
        )


def sides(boxes: Array) -> Array:
    """(M, 2) width and height, which may be negative; for quads, (M, 4) lengths of the edges.

    Of a 3D box, the length and width of its footprint.
    """
    if boxes.shape[1] == 7:
        return boxes[:, 3:5]
    with np.errstate(over="ignore", invalid="ignore"):
        if boxes.shape[1] != 8:
            return boxes[:, 2:4] - boxes[:, :2] if boxes.shape[1] == 4 else boxes[:, 2:4]
        corners = astype(boxes, "float64").reshape(-1, 4, 2)
        edges = corners - corners[:, [1, 2, 3, 0]]
        return namespace(boxes).sqrt((edges * edges).sum(2))


def areas(boxes: Array) -> Array:
    """(M,). Width times height even where one is negative, as COCO's metrics have it."""
    with np.errstate(over="ignore", invalid="ignore"):
        if boxes.shape[1] == 4:  # A column at a time is several times faster than two.
            return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
        if boxes.shape[1] != 8:
            lengths = sides(boxes)
            return lengths[:, 0] * lengths[:, 1]
        corners = astype(boxes, "float64").reshape(-1, 4, 2)
        a, b = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
        return abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2


def rotation_matrices(quaternions: Array) -> Array:
    """(M, 3, 3). The quaternions need not have unit length."""
    w, x, y, z = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return np.array(rows).transpose(2, 0, 1)


def quaternions_of(matrices: Array) -> Array:
    """(M, 4) unit quaternions with w >= 0."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrices.transpose(1, 2, 0)
    # This is 4 q qᵀ. Its row with the largest diagonal is the best-conditioned multiple of q.
    outer = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    ).transpose(2, 0, 1)
    rows = outer[np.arange(len(outer)), outer.diagonal(axis1=1, axis2=2).argmax(axis=1)]
    return np.where(rows[:, :1] < 0, -rows, rows) / np.linalg.norm(rows, axis=1, keepdims=True)
