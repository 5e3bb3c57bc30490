"""Simulated scenes for keypoint voting and PnP: ellipsoids at known poses, and their exact maps."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from detpost import Detections

CAMERA = np.array([[300, 0, 81.5], [0, 310, 58.5], [0, 0, 1]])
SHAPE = (120, 160)
RADII = np.array([0.07, 0.05, 0.04])
CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
KEYPOINTS = np.vstack([np.zeros(3), CORNERS * RADII])


class Placed(NamedTuple):
    label: int
    rotation: Rotation
    translation: np.ndarray

    def project(self, points, camera=CAMERA):
        rays = (self.rotation.apply(points) + self.translation) @ camera.T
        return rays[:, :2] / rays[:, 2:]

    def error(self, pose, points=KEYPOINTS):
        """ADD in metres."""
        turned = Rotation.from_quat(pose[[1, 2, 3, 0]]).apply(points) + pose[4:]
        return np.linalg.norm(
            turned - self.rotation.apply(points) - self.translation, axis=1
        ).mean()


def placed(rng, label=1, x=0.0, y=0.0, z=0.7):
    return Placed(label, Rotation.from_quat(rng.normal(size=4)), np.array([x, y, z]))


def three_objects(rng, labels=(1, 2, 3)):
    """The first hides a part of the second."""
    places = (-0.1, 0.03, 0.65), (-0.04, -0.02, 0.8), (0.12, 0.04, 0.7)
    return [placed(rng, label, *place) for label, place in zip(labels, places, strict=True)]


def render(objects, rng=None, degrees=0.0, metres=0.0, outliers=0.0):
    """One image's arrays, without a batch axis."""
    rng = rng or np.random.default_rng(0)
    pixels = np.indices(SHAPE)[::-1].reshape(2, -1).T
    rays = np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(CAMERA).T
    depth, labels = np.full(len(rays), np.inf), np.zeros(len(rays), np.int32)
    points, offsets = np.zeros((len(rays), 3)), np.zeros((len(rays), len(KEYPOINTS), 2))
    for each in objects:
        along, start = (each.rotation.inv().apply(v) / RADII for v in (rays, -each.translation))
        a, b, c = (along**2).sum(1), along @ start, start @ start - 1
        with np.errstate(invalid="ignore"):
            z = (-b - np.sqrt(b * b - a * c)) / a
        own = z < depth
        depth[own], labels[own] = z[own], each.label
        points[own] = (start + z[own, None] * along[own]) * RADII
        offsets[own] = each.project(KEYPOINTS) - pixels[own, None]
    angles = np.arctan2(offsets[..., 1], offsets[..., 0])
    angles += rng.normal(0, np.radians(degrees), angles.shape)
    angles += rng.uniform(0, 2 * np.pi, angles.shape) * (rng.random(angles.shape) < outliers)
    points += rng.normal(0, metres, points.shape)
    lost = rng.random(len(points)) < outliers
    points[lost] = rng.uniform(-RADII, RADII, (lost.sum(), 3))
    return {
        "label_map": labels.reshape(SHAPE),
        "vertex_map": np.float32(np.stack([np.cos(angles), np.sin(angles)], -1)).reshape(
            *SHAPE, -1
        ),
        "coordinate_map": np.float32(points).reshape(*SHAPE, 3),
        "depth_map": np.float32(np.where(labels > 0, depth, 2)).reshape(SHAPE),
    }


def noisy(seed, labels=(1, 2, 3)):
    """The objects and their arrays."""
    rng = np.random.default_rng(seed)
    objects = three_objects(rng, labels)
    return objects, render(objects, rng, degrees=3, metres=0.002, outliers=0.2)


def with_keypoints(points, scores=1, **more):
    """One image's detections of label 0, from (M, K, 2) points."""
    keypoints = np.float32(np.dstack([points, np.broadcast_to(scores, np.shape(points)[:2])]))
    count = len(keypoints)
    boxes, zeros = np.tile(np.float32([0, 0, 9, 9]), (count, 1)), np.zeros(count, np.int64)
    rows = boxes, np.ones(count, np.float32), zeros, zeros, np.arange(count)
    return Detections(*rows, np.arange(1), keypoints=keypoints, **more)
