"""The Hough voting workloads: their inputs, calls and checks."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import detpost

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


def centre_errors(found, arrays):
    """Pixels from each true centre of one image to the nearest detection of its class."""
    found, gt = found.numpy(), arrays["gt"]
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    true = (gt[:, 10:] @ arrays["intrinsics"][0].T)[:, :2] / gt[:, 12:]
    distances = np.linalg.norm(true[:, None] - centres, axis=2)
    return np.where(gt[:, 1:2] == found.labels, distances, np.inf).min(axis=1, initial=np.inf)


class Workload(NamedTuple):
    load: Callable
    """From the data folder, or None, to NumPy arrays."""
    options: dict

    def call(self, arrays):
        """The timed call, on NumPy arrays or tensors."""
        return detpost.hough(*(arrays[name] for name in INPUTS), **self.options)

    def check(self, found, arrays):
        """One detection on each object. Without refining, a hidden centre is only roughly found."""
        errors = centre_errors(found, arrays)
        if len(found) != len(errors) or errors.max() > (6 if self.options["refine"] else 30):
            raise AssertionError(f"{len(found)} detections, and centre errors of {errors} px")


WORKLOADS = {
    "hough-1": Workload(photographed, {"skip_pixels": 1, "refine": False}),
    "hough-10": Workload(photographed, {"skip_pixels": 10, "refine": False}),
    "hough-10-refine": Workload(photographed, {"skip_pixels": 10, "refine": True}),
    "hough-4k": Workload(filled, {"skip_pixels": 10, "refine": True}),
}
