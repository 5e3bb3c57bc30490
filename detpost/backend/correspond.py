"""Keypoint voting and PnP in the extension. Maps are read in place; results are the host's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detpost.backend.call import Located, begin
from detpost.backend.extension import native
from detpost.base.arrays import Array, is_tensor

MOST_INSTANCES = native.correspond.MOST_INSTANCES

# The structs of these names in csrc/common/correspond.
INSTANCE = np.dtype([("first", "i4"), ("samples", "i4"), ("box", "f4", 4)])
POSE_ROW = np.dtype(
    [("pose", "f4", 7), ("error", "f4"), ("box", "f4", 4), ("inliers", "i4"), ("pairs", "i4")]
)


class VotingRules(NamedTuple):
    keypoint_count: int
    centre_keypoint: int
    max_instances: int
    min_pixels: int
    iterations: int
    inlier_threshold: float
    chance: float
    y_first: bool
    seed: int


class PoseRules(NamedTuple):
    iterations: int
    min_inliers: int
    max_error: float
    seed: int


class Maps:
    """A label map (B, H, W), and a map (B, H, W, channels) of what each pixel says.

    Call `count`, then `choose`, then one of the two that use the chosen regions. A region is the
    pixels of one class in one image.
    """

    def __init__(self, labels: Array, values: Array, device: str | None) -> None:
        self._call = call = begin(values if is_tensor(values) else labels, device)
        address, code, strides = call.integers(labels)
        self._labels: Located = address, code, (*strides, 0)
        self._values, self._shape = call.numbers(values), tuple(labels.shape)

    def count(self, classes: int) -> Array:
        """(B, classes) the pixels of each. The background's column counts labels out of range."""
        self._census = np.zeros((self._shape[0], classes, 5), np.int32)
        self._counted = self._labels, (*self._shape, classes), native.address_of(self._census)
        if 0 not in self._shape:
            self._call.run(native.correspond.take_census, self._counted)
        return self._census[..., 0]

    def choose(self, min_pixels: int, max_samples: int) -> tuple[Array, Array]:
        """The image and label of each region with more than `min_pixels`."""
        self._places = np.flatnonzero(self._census[..., 0] > min_pixels).astype(np.int64)
        self._chosen = native.address_of(self._places), len(self._places), max_samples
        return np.divmod(self._places, self._census.shape[1])

    def vote_keypoints(self, rules: VotingRules, class_channels: int) -> tuple[Array, Array]:
        """(regions × max_instances,) INSTANCE, and for each (K, 6): x, y, score, xx, xy, yy."""
        objects = len(self._places) * rules.max_instances
        instances = np.empty(objects, INSTANCE)
        keypoints = np.empty((objects, rules.keypoint_count, 6), np.float32)
        outputs = native.address_of(instances), native.address_of(keypoints)
        self._finish(native.correspond.vote_keypoints, class_channels, rules, *outputs)
        return instances, keypoints

    def fit_poses(self, cameras: Array, rules: PoseRules) -> Array:
        """A POSE_ROW for each region. `cameras` has a row for each; see `poses_from_keypoints`."""
        rows = np.empty(len(self._places), POSE_ROW)
        cameras = np.ascontiguousarray(cameras, np.float64)
        inputs = native.address_of(cameras), rules, native.address_of(rows)
        self._finish(native.correspond.poses_from_map, *inputs)
        return rows

    def _finish(self, function: Callable[..., None], *arguments: object) -> None:
        if len(self._places):
            self._call.run(function, self._counted, self._chosen, self._values, *arguments)
        self._call.finish()


def poses_from_keypoints(
    points: Array, cameras: Array, rules: PoseRules, leader: Array, device: str | None
) -> Array:
    """(M,) POSE_ROW, computed where `leader` is.

    `points` is (M, K, 8): x, y, the model's point, and the covariance's xx, xy and yy. `cameras`
    is (M, 13): fx, skew, px, fy, py, and OpenCV's eight coefficients of distortion.
    """
    call, rows = begin(leader, device), np.zeros(len(points), POSE_ROW)
    points = np.ascontiguousarray(points, np.float32)
    cameras = np.ascontiguousarray(cameras, np.float64)
    if points.size:
        inputs = native.address_of(points), *points.shape[:2], native.address_of(cameras)
        call.run(native.correspond.poses_from_keypoints, *inputs, rules, native.address_of(rows))
    call.finish()
    return rows
