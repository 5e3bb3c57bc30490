"""PVNet's voting: from per-pixel directions to keypoints and their covariances."""

import math
from typing import Any

import numpy as np

from detpost.backend.correspond import MOST_INSTANCES, VotingRules
from detpost.base.arrays import Array, is_tensor
from detpost.base.errors import warn
from detpost.base.options import Flag, Integer, Number, option
from detpost.detections import Detections
from detpost.ops.poses import maps
from detpost.ops.stage import Arrays, Head

MOST_ITERATIONS = 2**20
_PLAUSIBLE_SCORE = 0.5


class KeypointVoting(Head):
    """Find each object's keypoints where the directions of its pixels meet, as PVNet does.

    A keypoint may be hidden, or outside the image. Its score is the share of the object's pixels
    that point at it, or 0 if their rays do not meet, and the object's score is the mean of these.
    The box holds the pixels that point at most keypoints. The row extra `keypoint_covariances`
    (M, K, 2, 2) says how sure each keypoint is, in square pixels, and `pnp` weighs them by it.
    """

    name = "keypoint_voting"
    inputs = {
        "label_map": "(B, H, W) the class of each pixel; 0 is the background",
        "vertex_map": "(B, H, W, 2K) a direction x, y to each keypoint, of any length; or channels "
        "first; or 2K channels for each row of model_keypoints",
        "model_keypoints": "(C, K, 3) optional: as for `pnp`; the maps are checked against it",
        **dict.fromkeys(maps.CAMERA_INPUTS, "optional: kept for `pnp`"),
    }
    required = ("label_map", "vertex_map")

    inlier_threshold: float = option(
        0.99,
        Number(0, 1, above=True, below=True),
        "A pixel points at a place if the cosine of the angle by which it misses exceeds this.",
    )
    iterations: int = option(128, Integer(1), "Pairs of pixels that are tried for each keypoint.")
    min_pixels: int = maps.min_pixels_option()
    max_points: int | None = maps.max_points_option()
    max_instances: int = option(
        1, Integer(1), f"Look for up to this many objects of a class, at most {MOST_INSTANCES}."
    )
    centre_keypoint: int = option(
        0, Integer(), "The keypoint by which objects of a class are told apart; -1 is the last."
    )
    y_first: bool = option(False, Flag(), "The directions are y, x.")
    seed: int = maps.seed_option()

    def check(self) -> None:
        for key, most in (("max_instances", MOST_INSTANCES), ("iterations", MOST_ITERATIONS)):
            if getattr(self, key) > most:
                raise self.config_error(key, f"{key} can be at most {most}.")

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        labels = maps.label_batch(self, arrays)
        field = maps.channels_last(self, arrays, "vertex_map", labels, "2K")
        count, classes, class_channels = self._layout(arrays, field.shape[3])
        regions = maps.counted_maps(self, labels, field, classes, device)
        samples = maps.int32(self.max_points and self.max_points * self.max_instances)
        image, label = regions.choose(maps.int32(self.min_pixels), samples)
        instances, points = regions.vote_keypoints(self._rules(count), class_channels)

        (rows,) = instances["samples"].nonzero()
        region, points = rows // self.max_instances, points[rows]
        # Summed in turn: NumPy's mean may group the terms by the array's layout.
        scores = points[..., 2].cumsum(axis=1)[:, -1] / np.float32(count)
        self._warn_if_implausible(scores, len(image) - len(set(region.tolist())))
        detections = maps.of_regions(
            labels.shape,
            image[region],
            label[region],
            instances["box"][rows],
            scores,
            keypoints=points[..., :3],
            row_extras={"keypoint_covariances": points[..., [3, 4, 4, 5]].reshape(-1, count, 2, 2)},
        )
        if "image_shape" in arrays:  # the map may have been padded
            detections.image_shape = None
        return maps.placed_like(detections, field if is_tensor(field) else labels)

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        return maps.batch_axes(arrays)

    def input_warnings(self, arrays: Arrays) -> list[str]:
        model = arrays.get("model_keypoints")
        return [] if model is None else maps.unit_warnings(self, "model_keypoints", model)

    def _layout(self, arrays: Arrays, channels: int) -> tuple[int, int | None, int]:
        """The keypoints, the classes if they are known, and the channels from class to class."""
        model = arrays.get("model_keypoints")
        shape = (channels // 2, 3) if model is None else self.need(arrays, "model_keypoints").shape
        if len(shape) not in (2, 3) or shape[-1] != 3 or 0 in shape[:-2]:
            raise self.wrong_shape("model_keypoints", model, "(C, K, 3) or (K, 3)")
        count, classes = shape[-2], shape[0] if len(shape) == 3 else None
        if not count or channels not in (2 * count, 2 * count * (classes or 1)):
            wanted = "an even number" if model is None else f"2 for each of {count} model_keypoints"
            raise self.input_error(f"vertex_map has {channels} channels, and needs {wanted}.")
        return count, classes, 0 if channels == 2 * count else 2 * count

    def _rules(self, count: int) -> VotingRules:
        if not -count <= self.centre_keypoint < count:
            raise self.input_error(
                f"centre_keypoint is {self.centre_keypoint}, but vertex_map has {count} keypoints."
            )
        return VotingRules(
            count,
            self.centre_keypoint % count,
            self.max_instances,
            maps.int32(self.min_pixels),
            self.iterations,
            self.inlier_threshold,
            math.acos(self.inlier_threshold) / math.pi,
            self.y_first,
            self.seed,
        )

    def _warn_if_implausible(self, scores: Array, lost: int) -> None:
        advice = "If the directions are y, x, set y_first; they must point towards the keypoints."
        if lost:
            warn(f"{self.name}: a class whose directions meet nowhere is left out. {advice}")
        elif 0 < scores.max(initial=0) < _PLAUSIBLE_SCORE:
            warn(
                f"{self.name}: most pixels point at none of the keypoints that were found. {advice}"
            )


def keypoint_voting(
    label_map: Array, vertex_map: Array, *, device: str | None = None, **options: Any
) -> Detections:
    """Boxes and keypoints from PVNet's per-pixel outputs. `pnp` turns them into poses.

    `label_map` is (B, H, W) with 0 as background. `vertex_map` is (B, H, W, 2K), or has its
    channels first: the direction x, y from each pixel to each keypoint. A single image may leave
    out the batch axis. Rows are ordered by image, then by descending score and class. On a GPU the
    host waits for them.
    """
    arrays = {"label_map": label_map, "vertex_map": vertex_map}
    return KeypointVoting(**options).detect(arrays, device)
