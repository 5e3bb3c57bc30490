import numpy as np
from commandline import invoke
from pose_fields import CAMERA, KEYPOINTS, SHAPE, placed

import detpost

CONFIG = """
stages:
  - dense:
      layout: columns
      boxes: pred[:4]
      box: centre_size
      scores: pred[4:6]
      keypoints: pred[6:]
      keypoint_shape: [9, 3]
      score_threshold: 0.25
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
