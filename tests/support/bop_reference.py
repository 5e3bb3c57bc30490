"""BOP's errors and recalls, written as they are defined."""

import numpy as np


def placed(points, pose):
    return points @ pose[:, :3].T + pose[:, 3]


def add(points, estimated, true):
    return np.linalg.norm(placed(points, estimated) - placed(points, true), axis=1).mean()


def adds(points, estimated, true):
    offsets = placed(points, true)[:, None] - placed(points, estimated)
    return np.linalg.norm(offsets, axis=2).min(axis=1).mean()


def largest(points, estimated, true, symmetries, intrinsics=None):
    def seen(places):
        return places if intrinsics is None else (places @ intrinsics.T)[:, :2] / places[:, 2:]

    here = seen(placed(points, estimated))
    return min(
        np.linalg.norm(here - seen(placed(placed(points, s), true)), axis=1).max()
        for s in symmetries
    )


def depth(vertices, triangles, pose, intrinsics, height, width):
    """Each pixel's ray, met with each triangle."""
    y, x = np.mgrid[:height, :width] + 0.5
    rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(intrinsics).T
    nearest = np.full((height, width), np.inf)
    for corners in placed(vertices, pose)[triangles]:
        weights = rays @ np.linalg.inv(corners)
        nearest = np.fmin(
            nearest, np.where((weights >= 0).all(axis=2), 1 / weights.sum(axis=2), np.inf)
        )
    return np.nan_to_num(nearest, posinf=0)


def vsd(estimated, true, measured, intrinsics, margin, tolerances):
    y, x = np.indices(measured.shape)
    (fx, _, cx), (_, fy, cy), _ = intrinsics
    length = np.sqrt(((x - cx) / fx) ** 2 + ((y - cy) / fy) ** 2 + 1)
    estimated, true, measured = estimated * length, true * length, measured * length
    own, real = ((d > 0) & ((d - measured <= margin) | (measured == 0)) for d in (estimated, true))
    own |= real & (estimated > 0)
    if not (own | real).any():
        return np.ones(len(tolerances))
    wrong = [(own != real) | (own & real & (abs(estimated - true) >= t)) for t in tolerances]
    return np.sum(wrong, axis=(1, 2)) / (own | real).sum()


def hits(errors, threshold):
    """`errors` has a row for each estimate, by rank, and a column for each object."""
    free = list(range(errors.shape[1]))
    for row in errors:
        if (best := min(free, key=row.__getitem__, default=None)) is not None and row[
            best
        ] < threshold:
            free.remove(best)
    return errors.shape[1] - len(free)
