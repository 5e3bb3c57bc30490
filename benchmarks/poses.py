"""The Hough voting workloads: their inputs and their check."""

from pathlib import Path

import numpy as np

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
