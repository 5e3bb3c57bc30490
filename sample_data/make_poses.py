"""Writes poses.npz: simulated PoseCNN outputs for boxes rendered at known poses.

No network made them. The labels are exact; directions, depths and quaternions are the true ones
with noise. In the first image the crate's centre is hidden, and the second has two cartons.
"""

from pathlib import Path

import numpy as np

HEIGHT, WIDTH = 480, 640
CAMERA = np.array([[900, 0, 318.5], [0, 900, 242.5], [0, 0, 1]])
EXTENTS = {
    "background": (0, 0, 0),
    "crate": (0.22, 0.13, 0.10),
    "carton": (0.07, 0.15, 0.05),
    "brick": (0.11, 0.05, 0.07),
}
# For each image: class, quaternion (w, x, y, z) before normalising, and translation in metres.
# The two cartons stand alike, because `quaternions` holds one rotation for a class.
SCENES = [
    [
        (1, (0.95, 0.18, 0.22, 0.06), (-0.06, -0.02, 1.00)),
        (2, (0.94, 0.12, -0.30, -0.08), (-0.03, 0.02, 0.80)),
        (3, (0.88, 0.25, 0.35, 0.20), (0.16, 0.10, 0.85)),
    ],
    [
        (2, (0.93, 0.15, 0.32, 0.10), (-0.15, 0.03, 0.75)),
        (2, (0.93, 0.15, 0.32, 0.10), (0.03, -0.07, 0.95)),
        (3, (0.90, 0.30, -0.28, -0.15), (0.12, 0.08, 0.70)),
    ],
]
ANGLE_NOISE, OUTLIERS, DEPTH_NOISE, QUATERNION_NOISE = np.radians(5), 0.04, 0.015, 0.015


def rotation(quaternion):
    w, x, y, z = quaternion
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def surface_depth(extent, quaternion, translation):
    """(H, W) the depth at which each pixel's ray enters the box; infinite where it misses."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    turn = rotation(quaternion)
    rays = np.stack([x, y, np.ones_like(x)], axis=-1) @ np.linalg.inv(CAMERA).T @ turn
    faces = np.stack([(side * extent / 2 + translation @ turn) / rays for side in (-1, 1)])
    enters, leaves = faces.min(axis=0).max(axis=-1), faces.max(axis=0).min(axis=-1)
    return np.where(enters < leaves, enters, np.inf)


def noisy_field(x, y, translation, random):
    """(N, 3) u, v and log depth for these pixels of an object."""
    centre = CAMERA @ translation / translation[2]
    angles = np.arctan2(centre[1] - y, centre[0] - x) + random.normal(0, ANGLE_NOISE, len(x))
    lost = random.random(len(x)) < OUTLIERS
    angles[lost] = random.uniform(-np.pi, np.pi, lost.sum())
    depths = np.log(translation[2]) + random.normal(0, DEPTH_NOISE, len(x))
    return np.column_stack([np.cos(angles), np.sin(angles), depths])


def model_points(extents):
    """(C, N, 3) a grid on the faces of each box."""
    steps = np.linspace(-0.5, 0.5, 9)
    grid = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    return grid[np.abs(grid).max(axis=1) == 0.5] * extents[:, None]


def simulate():
    random = np.random.default_rng(0)
    extents = np.array(list(EXTENTS.values()))
    label_map = np.zeros((len(SCENES), HEIGHT, WIDTH), np.uint8)
    vertex_map = np.zeros((*label_map.shape, len(extents), 3), np.float16)
    quaternions = np.tile(np.float32([1, 0, 0, 0]), (len(SCENES), len(extents), 1))
    gt = []
    for image, scene in enumerate(SCENES):
        objects = [(label, np.array(q) / np.linalg.norm(q), np.array(t)) for label, q, t in scene]
        depths = np.stack([surface_depth(extents[label], q, t) for label, q, t in objects])
        for depth, (label, quaternion, translation) in zip(depths, objects, strict=True):
            y, x = np.nonzero(np.isfinite(depth) & (depth == depths.min(axis=0)))
            label_map[image, y, x] = label
            vertex_map[image, y, x, label] = noisy_field(x, y, translation, random)
            quaternions[image, label] = quaternion + random.normal(0, QUATERNION_NOISE, 4)
            gt.append([image, label, 0, 0, 0, 0, *quaternion, *translation])
    return {
        "label_map": label_map,
        "vertex_map": vertex_map.reshape(*label_map.shape, -1),
        "extents": np.float32(extents),
        "intrinsics": np.float32([CAMERA] * len(SCENES)),
        "quaternions": quaternions,
        "gt": np.float32(gt),
        "points": np.float32(model_points(extents)),
        "class_names": np.array(list(EXTENTS)),
        "image_ids": np.array([f"1/{frame + 1}" for frame in range(len(SCENES))]),
    }


if __name__ == "__main__":
    np.savez_compressed(Path(__file__).with_name("poses.npz"), **simulate())
