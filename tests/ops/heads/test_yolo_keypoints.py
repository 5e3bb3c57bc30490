import numpy as np
import pytest
from commandline import invoke
from devices import torch_for
from pose_fields import CAMERA, KEYPOINTS, SHAPE, placed

import detpost
from detpost import InputError

CONFIG = """
stages:
  - yolo: {variant: v8, class_count: 2}
  - yolo_keypoints: {shape: [9, 3]}
  - rescale: {mode: letterbox_center, input_hw: [320, 320]}
  - pnp
"""


def export(truth, row):
    """The photograph is doubled, and padded by 40 above."""
    points = np.c_[truth.project(KEYPOINTS) * 2 + [0, 40], np.full(9, 0.9)]
    points[0] = 0, 0, 0.01
    pred = np.zeros((1, 6 + 27, 50), np.float32)
    pred[0, :, row] = [160, 160, 80, 80, 0.1, 0.8, *points.ravel()]
    return pred


def test_a_yolo_pose_network_gives_6d_poses(tmp_path, in_tmp_path):
    truths = [placed(np.random.default_rng(seed)) for seed in range(5)]
    for n, truth in enumerate(truths):
        np.savez(f"{n}.npz", pred=export(truth, 7 * n), image_hw=SHAPE)
    np.savez("rig.npz", intrinsics=CAMERA, model_keypoints=KEYPOINTS)
    (tmp_path / "c.yaml").write_text(CONFIG)
    done = invoke("run", "-c", "c.yaml", "?.npz", "--with", "rig.npz", "-o", "poses.npz")
    detections = detpost.load("poses.npz")
    assert "warning" not in done.stderr and (detections.row_extras["pose_inliers"] == 8).all()
    assert max(t.error(pose) for t, pose in zip(truths, detections.poses, strict=True)) < 1e-5


def test_tensors_without_scores_and_with_channels_last(place):
    pred = torch_for(place).tensor([[5, 5, 4, 4, 0.1, 0, 0], [5, 5, 4, 4, 0.9, 6, 7]], device=place)
    detections = detpost.yolo(pred, variant="v8", channels_first=False, class_count=1)
    with_points = detpost.yolo_keypoints(detections, pred, shape=[1, 2], channels_first=False)
    assert with_points.keypoints.tolist() == [[[6, 7, 1]]]


def test_mistakes():
    pred = export(placed(np.random.default_rng(0)), 40)
    detections = detpost.yolo(pred, variant="v8", class_count=2)
    for given, options, message in [
        (detpost.yolo(pred, variant="v8"), {}, "class_count"),
        (detections.replace(space="image"), {}, "before rescale"),
        (detections, {"shape": [17, 3]}, "51 channels"),
        (detections, {"channels_first": False}, "channels_first"),
    ]:
        with pytest.raises(InputError, match=message):
            detpost.yolo_keypoints(given, pred, **{"shape": [9, 3]} | options)
