"""Poses from pairs of a pixel and a point of the model: the perspective-n-point problem."""

from typing import Any

import numpy as np

from detpost.backend.correspond import PoseRules, poses_from_keypoints
from detpost.base.arrays import Array, astype, is_tensor, like, to_numpy
from detpost.base.errors import warn
from detpost.base.formatting import listing
from detpost.base.options import Integer, Number, option
from detpost.detections import Detections
from detpost.ops.poses import maps
from detpost.ops.poses.keypoint_voting import MOST_ITERATIONS
from detpost.ops.stage import Arrays, Head, Step

_PLAUSIBLE_SCORE = 0.15


class Pnp(Head, Step):
    """Fit a 6D pose to each detection's keypoints, or to each class of a map of model points.

    After a stage that gives keypoints, it pairs them with `model_keypoints` and adds `poses`. As
    the first stage it reads `coordinate_map`, and gives a row for each class, with the box of its
    inliers and their share as the score. The row extras `pose_inliers` and `pose_error` are the
    number of inliers and their root mean square error in pixels. An object with too few inliers,
    or with points that do not fix a pose, is left out with a warning.
    """

    name = "pnp"
    inputs = {
        "model_keypoints": "(C, K, 3), indexed by label, or (K, 3): the keypoints on the model, in "
        "metres. NaN marks one that a class lacks",
        "label_map": "(B, H, W) the class of each pixel; 0 is the background",
        "coordinate_map": "(B, H, W, 3) or channels first: each pixel's model point, in metres",
        **maps.CAMERA_INPUTS,
    }
    required = ("label_map", "coordinate_map", "intrinsics")

    max_error: float = option(
        8.0, Number(1e-3, 1e6), "An inlier's error is under this many pixels."
    )
    min_inliers: int = option(4, Integer(4), "A pose needs at least this many inliers.")
    iterations: int = option(
        128,
        Integer(1),
        "Triples of points that are tried. If there are no more, each is tried once.",
    )
    min_keypoint_score: float = option(
        0.1, Number(0, above=True), "Keypoints with a lower score are not used."
    )
    min_pixels: int = maps.min_pixels_option()
    max_points: int | None = maps.max_points_option()
    seed: int = maps.seed_option()

    def check(self) -> None:
        if self.iterations > MOST_ITERATIONS:
            raise self.config_error("iterations", f"iterations can be at most {MOST_ITERATIONS}.")

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        labels = maps.label_batch(self, arrays)
        points = maps.coordinates(self, arrays, labels)
        cameras = maps.read_cameras(self, arrays, len(labels))
        regions = maps.counted_maps(self, labels, points, None, device)
        image, label = regions.choose(maps.int32(self.min_pixels), maps.int32(self.max_points))
        rows = regions.fit_poses(cameras[image], self._rules())
        fitted = self._fitted(rows, label)
        rows = rows[fitted]
        scores = np.float32(rows["inliers"] / rows["pairs"])
        if 0 < np.max(scores, initial=0) < _PLAUSIBLE_SCORE:
            warn(
                f"{self.name}: few pixels fit the poses that were found. Check that coordinate_map "
                "goes with label_map and intrinsics, or raise max_error."
            )
        detections = maps.of_regions(
            labels.shape,
            image[fitted],
            label[fitted],
            rows["box"],
            scores,
            poses=rows["pose"],
            has_rotation=True,
            row_extras={"pose_inliers": rows["inliers"], "pose_error": rows["error"]},
        )
        if "image_shape" in arrays:  # the map may have been padded
            detections.image_shape = None
        return maps.placed_like(detections, points if is_tensor(points) else labels)

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        self._check_frame(detections)
        labels, image = to_numpy(detections.labels), to_numpy(detections.image_index)
        points = self._pairs(detections, arrays, labels)
        cameras = maps.read_cameras(self, arrays, detections.image_count)[image]
        rows = poses_from_keypoints(points, cameras, self._rules(), detections.scores, device)
        if not (fitted := self._fitted(rows, labels)).all():
            detections, rows = detections.take(fitted), rows[fitted]
        poses, inliers, error = (
            like(np.ascontiguousarray(rows[name]), detections.scores)
            for name in ("pose", "inliers", "error")
        )
        extras = detections.row_extras | {"pose_inliers": inliers, "pose_error": error}
        return detections.replace(poses=poses, has_rotation=True, row_extras=extras)

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        return maps.batch_axes(arrays)

    def input_warnings(self, arrays: Arrays) -> list[str]:
        labels = maps.label_batch(self, arrays)
        points = maps.coordinates(self, arrays, labels)
        sample = np.s_[:8, ::4, ::4]
        return maps.unit_warnings(self, "coordinate_map", points[sample][labels[sample] > 0])

    def _rules(self) -> PoseRules:
        return PoseRules(self.iterations, maps.int32(self.min_inliers), self.max_error, self.seed)

    def _check_frame(self, detections: Detections) -> None:
        if detections.keypoints is None:
            raise self.input_error(
                "these detections have no keypoints. If an array holds them, say so in the "
                "config: extras: {NAME: keypoints}. For a coordinate_map, make pnp the first stage."
            )
        if detections.space == "unit":
            raise self.input_error("the keypoints are in 0..1. Put a rescale stage before pnp.")
        if detections.space == "network":
            warn(
                f"{self.name}: the keypoints are in the pixels of the network's input. Unless "
                "intrinsics are too, put a rescale stage before pnp."
            )

    def _pairs(self, detections: Detections, arrays: Arrays, labels: Array) -> Array:
        """(M, K, 8) as `poses_from_keypoints` takes them. An unused keypoint is NaN."""
        keypoints = to_numpy(detections.keypoints)
        model, rows = maps.model_rows(self, arrays, "model_keypoints", labels)
        points = np.zeros((len(labels), model.shape[1], 8), np.float32)
        if not len(labels):
            return points
        if keypoints.shape[1] != model.shape[1]:
            expected = f"(C, {keypoints.shape[1]}, 3), a point for each keypoint"
            raise self.wrong_shape("model_keypoints", arrays["model_keypoints"], expected)
        points[..., :2], points[..., 2:5] = keypoints[..., :2], astype(model[rows], "float32")
        used = keypoints[..., 2] >= astype(np.array(self.min_keypoint_score), "float32")
        if (covariances := detections.row_extras.get("keypoint_covariances")) is None:
            variances = 1 / np.where(used, np.maximum(keypoints[..., 2], 1e-6), 1)
            points[..., 5] = points[..., 7] = variances
        elif tuple(covariances.shape[1:]) == (model.shape[1], 2, 2):
            points[..., 5:] = astype(to_numpy(covariances), "float32")[..., [0, 0, 1], [0, 1, 1]]
        else:
            raise self.wrong_shape("keypoint_covariances", covariances, "(M, K, 2, 2)")
        points[~used] = np.nan
        return points

    def _fitted(self, rows: Array, labels: Array) -> Array:
        """Which rows have a pose. Warns of the others."""
        fitted = rows["inliers"] > 0
        if not fitted.all():
            few = rows["pairs"] < self.min_inliers
            reasons = {
                f"fewer than {self.min_inliers} usable points": few,
                "too few inliers, or points on one line": ~fitted & ~few,
            }
            for reason, failed in reasons.items():
                if failed.any():
                    classes = listing(np.unique(labels[failed]).tolist())
                    warn(
                        f"{self.name}: objects of class {classes} have {reason}, and are left out."
                    )
        return fitted


def pnp(
    detections: Detections,
    model_keypoints: Array,
    intrinsics: Array,
    *,
    distortion: Array = None,
    device: str | None = None,
    **options: Any,
) -> Detections:
    """The detections with `poses` that fit their keypoints. Those that have none are left out.

    `model_keypoints` is (C, K, 3) in metres, indexed by label, or (K, 3). `intrinsics` is (B, 3, 3)
    or (3, 3), and `distortion` (B, D) or (D,) in OpenCV's order. On a GPU the host waits.
    """
    arrays = {
        "model_keypoints": model_keypoints,
        "intrinsics": intrinsics,
        "distortion": distortion,
    }
    return Pnp(**options).apply_to(detections, arrays, device)


def dense_pnp(
    label_map: Array,
    coordinate_map: Array,
    intrinsics: Array,
    *,
    distortion: Array = None,
    device: str | None = None,
    **options: Any,
) -> Detections:
    """A box and a pose for each class, from the model's point at each pixel: the `pnp` stage.

    `label_map` is (B, H, W) with 0 as background, and `coordinate_map` (B, H, W, 3) in metres, or
    with its channels first. The camera is as for `pnp`. Rows are ordered by image, then by their
    descending share of inliers. On a GPU the host waits for them.
    """
    arrays = {
        "label_map": label_map,
        "coordinate_map": coordinate_map,
        "intrinsics": intrinsics,
        "distortion": distortion,
    }
    return Pnp(**options).detect(arrays, device)
