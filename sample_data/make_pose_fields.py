"""Writes pvnet.npz and dense_pnp.npz: simulated outputs for the scenes of poses.npz.

No network made them. They are the true directions and model points with noise and outliers, at a
quarter of the resolution. poses.npz holds their truth and their models.
"""

from pathlib import Path

import numpy as np
from make_poses import CAMERA, EXTENTS, SCENES, rotation, surface_depth

STEP = 4
ANGLE_NOISE, LOST_DIRECTIONS = np.radians(3), 0.1
POINT_NOISE, LOST_POINTS, DEPTH_NOISE = 0.002, 0.3, 0.002
CORNERS = [(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)]


def directions(x, y, targets, random):
    """(N, 2K) from these pixels to the projected keypoints."""
    angles = np.arctan2(targets[:, 1] - y[:, None], targets[:, 0] - x[:, None])
    angles += random.normal(0, ANGLE_NOISE, angles.shape)
    lost = random.random(angles.shape) < LOST_DIRECTIONS
    angles[lost] = random.uniform(-np.pi, np.pi, lost.sum())
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(x), -1)


def simulate():
    random = np.random.default_rng(0)
    extents = np.array(list(EXTENTS.values()))
    keypoints = np.array([(0, 0, 0), *CORNERS]) * extents[:, None]
    camera = CAMERA / [[STEP], [STEP], [1]]
    images = []
    for scene in SCENES:
        objects = [(label, np.array(q) / np.linalg.norm(q), np.array(t)) for label, q, t in scene]
        depths = np.stack([surface_depth(extents[c], q, t)[::STEP, ::STEP] for c, q, t in objects])
        labels, measured = np.zeros((2, *depths.shape[1:]))
        vertices, points = (np.zeros((*labels.shape, n)) for n in (2 * keypoints.shape[1], 3))
        for depth, (label, quaternion, translation) in zip(depths, objects, strict=True):
            y, x = np.nonzero(np.isfinite(depth) & (depth == depths.min(axis=0)))
            turn = rotation(quaternion)
            projected = (keypoints[label] @ turn.T + translation) @ camera.T
            seen = np.c_[x, y, np.ones(len(x))] @ np.linalg.inv(camera).T * depth[y, x, None]
            own = (seen - translation) @ turn + random.normal(0, POINT_NOISE, seen.shape)
            lost = random.random(len(x)) < LOST_POINTS
            own[lost] = random.uniform(-0.5, 0.5, (lost.sum(), 3)) * extents[label]
            labels[y, x], points[y, x] = label, own
            vertices[y, x] = directions(x, y, projected[:, :2] / projected[:, 2:], random)
            measured[y, x] = depth[y, x] + random.normal(0, DEPTH_NOISE, len(x))
        images.append((labels, vertices, points, measured))
    labels, vertices, points, measured = map(np.stack, zip(*images, strict=True))
    common = {
        "label_map": np.uint8(labels),
        "intrinsics": np.float32(camera),
        "class_names": np.array(list(EXTENTS)),
        "image_ids": np.array([f"1/{frame + 1}" for frame in range(len(SCENES))]),
    }
    return {
        "pvnet": common
        | {"vertex_map": np.float16(vertices), "model_keypoints": np.float32(keypoints)},
        "dense_pnp": common
        | {"coordinate_map": np.float16(points), "depth_map": np.float16(measured)},
    }


if __name__ == "__main__":
    for name, arrays in simulate().items():
        np.savez_compressed(Path(__file__).with_name(f"{name}.npz"), **arrays)
