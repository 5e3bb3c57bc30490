"""The workloads of poses: their inputs and their checks."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

INPUTS = ("label_map", "vertex_map", "extents", "intrinsics")
SAMPLE = Path(__file__).parents[1] / "sample_data" / "poses.npz"


def photographed(data):
    """One 640 x 480 scene with three objects: YCB-Video's if `data` has it, else the sample's."""
    path = Path(data) / "ycbv" / "scene_0000.npz" if data else SAMPLE
    arrays = dict(np.load(path if path.exists() else SAMPLE))
    return {
        "label_map": arrays["label_map"][:1].astype(np.int32),
        "vertex_map": arrays["vertex_map"][:1].astype(np.float32),
        "extents": arrays["extents"],
        "intrinsics": arrays["intrinsics"][:1],
        "gt": arrays["gt"][arrays["gt"][:, 0] == 0],
    }


def filled(data):
    """One object that fills a 3840 x 2160 map, so each voter reaches across most of it."""
    y, x = np.indices((1, 2160, 3840), np.float32)[1:]
    noise = np.random.default_rng(0).standard_normal(y.shape, np.float32)
    angles = np.arctan2(1080 - y, 1920 - x) + np.float32(0.07) * noise
    return {
        "label_map": np.ones(y.shape, np.int32),
        "vertex_map": np.stack([np.cos(angles), np.sin(angles), np.zeros_like(x)], axis=-1),
        "extents": np.float32([[0, 0, 0], [1, 0.56, 0.1]]),
        "intrinsics": np.float32([[[3650, 0, 1920], [0, 3650, 1080], [0, 0, 1]]]),
        "gt": np.float32([[0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1]]),
    }


def centre_errors(detections, arrays):
    """Pixels from each true centre of one image to the nearest detection of its class."""
    detections, gt = detections.numpy(), arrays["gt"]
    centres = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
    true = (gt[:, 10:] @ arrays["intrinsics"][0].T)[:, :2] / gt[:, 12:]
    distances = np.linalg.norm(true[:, None] - centres, axis=2)
    return np.where(gt[:, 1:2] == detections.labels, distances, np.inf).min(axis=1, initial=np.inf)


def check(detections, arrays, refine):
    """One detection on each object. Without refining, a hidden centre is only roughly found."""
    errors = centre_errors(detections, arrays)
    if len(detections) != len(errors) or errors.max() > (6 if refine else 30):
        raise AssertionError(f"{len(detections)} detections, and centre errors of {errors} px")


def _placed(points, pose):
    return Rotation.from_quat(pose[[1, 2, 3, 0]]).apply(points) + pose[4:]


def _pixels(points, camera):
    return (points @ camera.T)[:, :2] / points[:, 2:]


def _modelled(data):
    """The arrays that both fields have, and the column and row of each true object's pixels."""
    arrays, models = photographed(data), Path(data or "") / "ycbv" / "models.npz"
    arrays["points"] = np.load(models if data and models.exists() else SAMPLE)["points"]
    del arrays["vertex_map"], arrays["extents"]
    labels = arrays["label_map"][0]
    return arrays, [(int(r[1]), r[6:], np.argwhere(labels == r[1])[:, ::-1]) for r in arrays["gt"]]


def directions(data):
    """Simulated PVNet fields to nine keypoints, with 5 degrees of noise and 10% outliers."""
    (arrays, objects), rng = _modelled(data), np.random.default_rng(0)
    keypoints = np.zeros((len(arrays["points"]), 9, 3), np.float32)
    field = np.zeros((*arrays["label_map"].shape, 9, 2), np.float32)
    for label, pose, pixels in objects:
        model = arrays["points"][label]
        for k in range(1, 9):  # after the origin, each is the farthest from those before it
            keypoints[label, k] = model[KDTree(keypoints[label, :k]).query(model)[0].argmax()]
        offsets = (
            _pixels(_placed(keypoints[label], pose), arrays["intrinsics"][0]) - pixels[:, None]
        )
        angles = rng.normal(np.arctan2(offsets[..., 1], offsets[..., 0]), np.radians(5))
        angles += rng.uniform(0, 2 * np.pi, angles.shape) * (rng.random(angles.shape) < 0.1)
        field[0, pixels[:, 1], pixels[:, 0]] = np.stack([np.cos(angles), np.sin(angles)], -1)
    return arrays | {
        "vertex_map": field.reshape(*field.shape[:3], -1),
        "model_keypoints": keypoints,
    }


def coordinates(data):
    """A simulated map of model points, with 2 mm of noise and 30% outliers."""
    (arrays, objects), rng = _modelled(data), np.random.default_rng(0)
    camera = arrays["intrinsics"][0]
    field = np.zeros((*arrays["label_map"].shape, 3), np.float32)
    for label, pose, pixels in objects:
        placed = _placed(arrays["points"][label], pose)
        nearby = KDTree(_pixels(placed, camera)).query(pixels, 12)[1]
        rays = np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(camera).T
        seen = rays * placed[nearby, 2].min(axis=1, keepdims=True) - pose[4:]
        points = rng.normal(Rotation.from_quat(pose[[1, 2, 3, 0]]).inv().apply(seen), 0.002)
        wrong = rng.random(len(points)) < 0.3
        points[wrong] = rng.choice(arrays["points"][label], wrong.sum())
        field[0, pixels[:, 1], pixels[:, 0]] = points
    return arrays | {"coordinate_map": field}


def check_poses(detections, arrays):
    """Each true object has a pose with an ADD under 5 mm."""
    detections = detections.numpy()
    poses = dict(zip(detections.labels.tolist(), detections.poses, strict=True))
    for row in arrays["gt"]:
        model, pose = arrays["points"][int(row[1])], poses[int(row[1])]
        error = np.linalg.norm(_placed(model, pose) - _placed(model, row[6:]), axis=1).mean()
        if not error < 0.005:
            raise AssertionError(f"class {row[1]:g} has an ADD of {1000 * error:.1f} mm")
