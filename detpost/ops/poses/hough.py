"""PoseCNN's Hough voting: from per-pixel labels and directions to object centres and poses."""

from typing import Any

import numpy as np

from detpost.backend.hough import Rules, draw_votes, find_centres, find_padded_centres
from detpost.base.arrays import Array, is_traced
from detpost.base.options import Choice, Flag, Integer, Number, option
from detpost.detections import Detections, PaddedPoses
from detpost.ops.poses.scene import read_scene, scene_error
from detpost.ops.stage import Arrays, Head

_RAY_MIN_VOTES = 50
_INT32_MAX = 2**31 - 1


class Hough(Head):
    """Find object centres and translations by PoseCNN's Hough voting.

    Pixels of a class vote for the cells in a cone along their direction, and peaks of the votes
    become detections: the label is the class index, the score the votes, and `source_index` the
    cell, y × W + x. Boxes are in the pixels of the label map. Equal scores rank by cell, then by
    class. A pixel whose direction is zero, or whose values are not finite, casts no vote.
    """

    name = "hough"
    inputs = {
        "label_map": "(B, H, W) the class of each pixel; 0 is the background",
        "vertex_map": "(B, H, W, 3C) u, v and log depth in metres for each class; or channels "
        "first; or 3 channels that all classes share",
        "extents": "(C, 3) the size of each class's object along x, y and z, in metres",
        "intrinsics": "(B, 3, 3) or (3, 3) the camera matrix, in the pixels of the label map",
        "quaternions": "(B, C, 4) optional: each class's rotation as w, x, y, z",
        "gt": "(G, 13) optional, for `training_targets`: image, class, 4 unused, quaternion, "
        "translation",
        "points": "(C, N, 3) optional: model points for `detpost eval`, which voting passes over",
    }
    required = ("label_map", "vertex_map", "extents", "intrinsics")

    skip_pixels: int = option(10, Integer(1), "Every this many pixels of a class, one votes.")
    min_pixels: int = option(
        500, Integer(0), "A class takes part if it has more pixels than this.", nullable=True
    )
    inlier_threshold: float = option(
        0.9,
        Number(0, 1, above=True, below=True),
        "A pixel votes for a cell if the cosine between its direction and the cell's exceeds this.",
    )
    vote_threshold: float | None = option(
        None,
        Number(0),
        "Find every object with more votes than this. With null, the best one of each class.",
    )
    refine: bool = option(
        True, Flag(), "Move each centre to the sub-pixel point that best fits its voters' rays."
    )
    voting: str = option(
        "cone", Choice("cone", "ray"), "Vote in cones, as PoseCNN's GPU layer, or along rays."
    )
    training_targets: bool = option(
        False, Flag(), "Give nine jittered rows for each detection, with their targets from `gt`."
    )

    def check(self) -> None:
        if self.voting == "ray" and self.vote_threshold is not None:
            raise self.config_error(
                "vote_threshold",
                "voting: ray finds one object of each class. Remove vote_threshold, or use "
                "voting: cone.",
            )

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        scene = read_scene(self, arrays)
        outputs = find_centres(scene, self._rules(), device)
        if outputs is None:
            raise scene_error(self, scene)
        boxes, scores, poses, labels, image_index, source_index, image_shape = outputs
        detections = Detections(
            boxes,
            scores,
            labels,
            image_index,
            source_index,
            np.arange(scene.images, dtype=np.int64),
            None if "image_shape" in arrays else image_shape,  # the map may have been padded
            poses=poses,
            has_rotation=scene.quaternions is not None,
        )
        if not self.training_targets:
            return detections
        from detpost.ops.poses.targets import true_poses, with_targets

        return with_targets(detections, scene, true_poses(self, arrays.get("gt")))

    def detect_padded(self, arrays: Arrays, device: str | None = None) -> PaddedPoses:
        for name in ("vote_threshold", "training_targets"):
            if self.given.get(name) is not None and self.given[name] is not False:
                raise self.config_error(
                    name, f"padded=True has a row for each class. Remove {name}."
                )
        scene = read_scene(self, arrays)
        if scene.images and not scene.height * scene.width:
            raise self.wrong_shape("label_map", scene.label_map, "(B, H, W) with at least a pixel")
        outputs = find_padded_centres(scene, self._rules(), device)
        if outputs is None:
            raise scene_error(self, scene)
        return PaddedPoses(*outputs)

    def vote_maps(self, arrays: Arrays, device: str | None = None) -> Array:
        """(B, H, W) int32: at each cell, the votes of the class that has the most there."""
        scene = read_scene(self, arrays)
        maps = draw_votes(scene, self._rules(), device)
        if maps is None:
            raise scene_error(self, scene)
        return maps

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        if self.training_targets and arrays.get("gt") is not None:
            return {}  # its rows name images by their place in the batch
        axes = {"label_map": 3, "vertex_map": 4, "intrinsics": 3, "quaternions": 3, "depth_map": 3}
        present = [name for name in axes if arrays.get(name) is not None]
        return {name: np.ndim(arrays[name]) == axes[name] for name in present}

    def input_warnings(self, arrays: Arrays) -> list[str]:
        from detpost.ops.poses.input_checks import scene_warnings

        sentences = scene_warnings(read_scene(self, arrays), self._rules())
        return [f"{self.name}: {sentence}" for sentence in sentences]

    def _rules(self) -> Rules:
        if self.voting == "ray":
            return Rules(1, 0, _RAY_MIN_VOTES, self.inlier_threshold, False, self.refine, True)
        several = self.vote_threshold is not None
        threshold = np.float32(min(self.vote_threshold, 2**30)) if self.vote_threshold else 0
        return Rules(
            min(self.skip_pixels, _INT32_MAX),
            min(self.min_pixels or 0, _INT32_MAX),
            int(threshold) + 1,
            self.inlier_threshold,
            several,
            self.refine,
            False,
        )


def hough(
    label_map: Array,
    vertex_map: Array,
    extents: Array,
    intrinsics: Array,
    *,
    quaternions: Array = None,
    gt: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """Object centres, boxes and poses from PoseCNN's per-pixel outputs.

    `label_map` is (B, H, W) with 0 as background. `vertex_map` is (B, H, W, 3C): for each class,
    the direction (u, v) from the pixel to the centre, and the log of the centre's depth in metres.
    It may have its channels first, or 3 channels for all classes. `extents` is (C, 3) in metres,
    `intrinsics` (B, 3, 3) or (3, 3), and `quaternions` (B, C, 4) as w, x, y, z. A single image may
    leave out the batch axis. `gt` (G, 13) is read only for `training_targets`.

    Rows are ordered by image, then by descending votes, cell and class. Without `vote_threshold`
    there is at most one for each class of an image. On a GPU the host waits for their number.

    With `padded` it does not wait, and returns `PaddedPoses` with C - 1 rows for each image. A GPU
    then reports a label or camera that cannot be used as counts of -1.
    """
    arrays = {
        "vertex_map": vertex_map,
        "label_map": label_map,
        "extents": extents,
        "intrinsics": intrinsics,
        "quaternions": quaternions,
        "gt": gt,
    }
    if is_traced(vertex_map):
        from detpost.ops import traced

        if options.get("training_targets") and not padded:
            return traced.outside_the_graph(_with_targets, arrays, options, device)
        return traced.hough(arrays, options, device, padded)
    stage = Hough.shared(options)
    return stage.detect_padded(arrays, device) if padded else stage.detect(arrays, device)


def _with_targets(arrays: Arrays, options: dict[str, Any], device: str | None) -> Detections:
    return Hough(**options).detect(arrays, device)
