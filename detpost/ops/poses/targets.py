"""PoseCNN's training rows: jittered boxes, and the true rotations that they should predict.

There are few rows, so this runs in NumPy on the host, whichever device voted.
"""

from itertools import product

import numpy as np

from detpost.backend.hough import Scene
from detpost.base.arrays import Array, like, to_numpy
from detpost.detections import Detections
from detpost.ops.poses.scene import cameras
from detpost.ops.stage import Stage

_MOVES = [(0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1), (0, -1), (-1, 0), (0, 1), (1, 0)]
_SHIFTS = np.float32(0.05) * np.array(_MOVES, np.float32)
_MIN_OVERLAP = 0.2
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def true_poses(stage: Stage, gt: Array) -> Array:
    """(G, 13) float64 on the host. None, like any empty array, has no rows."""
    rows: Array = to_numpy([] if gt is None else gt)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 13 or rows.dtype.kind not in "fiu"):
        hint = "A row is the numbers image, class, 4 unused, quaternion, translation."
        raise stage.wrong_shape("gt", rows, "(G, 13)", hint)
    return rows.astype(np.float64).reshape(-1, 13)


def with_targets(detections: Detections, scene: Scene, gt: Array) -> Detections:
    """Nine rows for each detection, with the extras pose_target, pose_weight and domain."""
    boxes, labels, images = map(
        to_numpy, (detections.boxes, detections.labels, detections.image_index)
    )
    matches = _best_matches(boxes, labels, images, scene, gt)
    (matched,) = np.nonzero(matches >= 0)
    target, weight = np.zeros((2, len(detections), scene.classes, 4), np.float32)
    with np.errstate(over="ignore"):
        target[matched, labels[matched]] = gt[matches[matched], 6:10]
    weight[matched, labels[matched]] = 1
    extras = {
        "pose_target": target.reshape(-1, 4 * scene.classes),
        "pose_weight": weight.reshape(-1, 4 * scene.classes),
        "domain": np.isin(images, gt[:, 0], invert=True).astype(np.int32),
    }
    detections = detections.replace(
        row_extras={key: like(x, detections.boxes) for key, x in extras.items()}
    )

    sizes = boxes[:, None, 2:] - boxes[:, None, :2]
    moved = boxes[:, None] + np.tile(_SHIFTS * sizes, 2)
    rows = detections.take(np.arange(len(detections)).repeat(len(_SHIFTS)))
    return rows.replace(boxes=like(moved.reshape(-1, 4), detections.boxes))


def _best_matches(boxes: Array, labels: Array, images: Array, scene: Scene, gt: Array) -> Array:
    """For each detection the row of `gt` that it overlaps most, the first on a tie, or -1."""
    matches, overlaps = np.full(len(boxes), -1), np.full(len(boxes), _MIN_OVERLAP)
    extents, intrinsics = to_numpy(scene.extents).astype(np.float64), cameras(scene)
    for index, true in enumerate(gt):
        (rows,) = np.nonzero((images == true[0]) & (labels == true[1]))
        if len(rows) == 0:
            continue
        with np.errstate(all="ignore"):  # an unusable pose gives NaN, which matches nothing
            outline = _projected_box(extents[int(true[1])], true[6:], intrinsics[int(true[0])])
            overlap = _overlap(boxes[rows].astype(np.float64), outline)
        better = overlap > overlaps[rows]
        matches[rows[better]], overlaps[rows[better]] = index, overlap[better]
    return matches


def _projected_box(extent: Array, pose: Array, camera: Array) -> Array:
    """The corners of the box around the posed 3D box's image; NaN if it is not all in front."""
    quaternion = pose[:4] / np.linalg.norm(pose[:4])
    corners = _CORNERS * extent
    twist = 2 * np.cross(quaternion[1:], corners)
    points = corners + quaternion[0] * twist + np.cross(quaternion[1:], twist) + pose[4:]
    depths = np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
    pixels = points[:, :2] / depths * camera[[0, 1], [0, 1]] + camera[:2, 2]
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def _overlap(boxes: Array, other: Array) -> Array:
    """IoU with pixel offset."""
    sides = np.minimum(boxes[:, 2:], other[2:]) - np.maximum(boxes[:, :2], other[:2]) + 1
    shared = sides.clip(min=0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=1) + (other[2:] - other[:2] + 1).prod()
    return shared / (areas - shared)
