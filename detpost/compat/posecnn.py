"""PoseCNN's Hough voting layer."""

from functools import cache
from typing import Any

import numpy as np

from detpost.base.arrays import Array, as_array, is_tensor, like, to_numpy
from detpost.ops.poses.hough import Hough
from detpost.ops.poses.scene import read_scene
from detpost.ops.poses.targets import true_poses, with_targets
from detpost.pipeline.names import camera_matrices

__all__ = ["hough_voting"]


def hough_voting(
    label: Array,
    vertex: Array,
    extents: Array,
    meta_data: Array,
    gt: Array,
    is_train: int,
    threshold_vote: float,
    skip_pixels: int,
) -> tuple[Any, Any, Any, Any, Any]:
    """The `hough` stage without refinement, with the arguments and results of PoseCNN's layer.

    `meta_data` begins, for each image, with the camera matrix. A `threshold_vote` of 0 or less
    asks for the best cell of each class.

    Returns box (M, 7: image, class, corners, votes), pose (M, 7), target and weight (M, 4C), and
    int32 domain (M,), ordered by image, class and cell; one row of zeros if nothing is found.
    With `is_train` each detection has nine rows, only the first true pose of its image and class
    is tried, and domain is 1 if `gt` is empty. Without it, the last three results are 0.
    The gradient with respect to every tensor is zero.
    """
    stage = Hough(
        refine=False,
        skip_pixels=skip_pixels,
        vote_threshold=None if threshold_vote <= 0 else threshold_vote,
    )
    given = [as_array(array) for array in (label, vertex, extents, meta_data)]
    arrays = dict(zip(stage.required, [*given[:3], camera_matrices(given[3])], strict=True))
    scene, on_device = read_scene(stage, arrays), stage.detect(arrays)
    detections = on_device.numpy()
    detections = detections.take(
        np.lexsort((detections.source_index, detections.labels, detections.image_index))
    )

    rows = max(len(detections) * (9 if is_train else 1), 1)
    box, pose = np.zeros((2, rows, 7), np.float32)
    target, weight = np.zeros((2, rows, 4 * scene.classes), np.float32)
    domain = np.zeros(rows, np.int32)
    if len(detections) and is_train:
        truth = true_poses(stage, gt)
        _, first_of_class = np.unique(truth[:, :2], axis=0, return_index=True)
        detections = with_targets(detections, scene, truth[first_of_class])
        target, weight = detections.row_extras["pose_target"], detections.row_extras["pose_weight"]
        domain[:] = len(truth) == 0
    if len(detections):
        box[:] = np.column_stack(
            [detections.image_index, detections.labels, detections.boxes, detections.scores]
        )
        pose = to_numpy(detections.poses)

    box, pose, target, weight, domain = (
        like(array, on_device.scores) for array in (box, pose, target, weight, domain)
    )
    if learnt := [array for array in given if is_tensor(array) and array.requires_grad]:
        box, pose, target, weight = _zero_gradient().apply((box, pose, target, weight), *learnt)
    return box, pose, target, weight, domain


@cache
def _zero_gradient() -> Any:
    """An autograd function that makes finished results depend on some inputs."""
    import torch

    class ZeroGradient(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, results: tuple[Array, ...], *inputs: Array) -> tuple[Array, ...]:
            context.inputs = [(each.shape, each.dtype, each.device) for each in inputs]
            return results

        @staticmethod
        def backward(context: Any, *_: Array) -> tuple[Array, ...]:
            zeros = [
                torch.zeros(shape, dtype=kind, device=at) for shape, kind, at in context.inputs
            ]
            return None, *zeros

    return ZeroGradient
