"""The sides and areas of a result's boxes: xyxy, rotated or quad, as arrays or tensors."""

import numpy as np

from detpost.backend.arrays import Array, astype, namespace


def sides(boxes: Array) -> Array:
    """(M, 2) width and height, which may be negative; for quads, (M, 4) lengths of the edges."""
    with np.errstate(over="ignore", invalid="ignore"):
        if boxes.shape[1] != 8:
            return boxes[:, 2:4] - boxes[:, :2] if boxes.shape[1] == 4 else boxes[:, 2:4]
        corners = astype(boxes, "float64").reshape(-1, 4, 2)
        edges = corners - corners[:, [1, 2, 3, 0]]
        return namespace(boxes).sqrt((edges * edges).sum(2))


def areas(boxes: Array) -> Array:
    """(M,). Width times height even where one is negative, as COCO's metrics have it."""
    with np.errstate(over="ignore", invalid="ignore"):
        if boxes.shape[1] != 8:
            lengths = sides(boxes)
            return lengths[:, 0] * lengths[:, 1]
        corners = astype(boxes, "float64").reshape(-1, 4, 2)
        a, b = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
        return abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2
