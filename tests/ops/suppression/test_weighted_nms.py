import numpy as np
import pytest

import detpost


@pytest.mark.parametrize("seed", range(6))
def test_a_kept_box_is_the_mean_of_those_it_takes(device, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 40, (2, 60, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(15, 30, (2, 60, 2))], -1)
    detections = detpost.suppress(boxes, rng.random((2, 60, 2)), iou_threshold=None)
    detections.keypoints = rng.random((len(detections), 3, 3), np.float32)
    options = {"class_agnostic": bool(seed % 2), "max_detections": [None, 4][seed // 3]}
    got = detpost.weighted_nms(detections, **options, device=device)

    overlaps, left, row = (
        detpost.iou(detections.boxes, detections.boxes),
        np.ones(len(detections), bool),
        0,
    )
    for best in range(len(detections)):
        same = detections.image_index == detections.image_index[best]
        full = (got.image_index[:row] == detections.image_index[best]).sum() == options[
            "max_detections"
        ]
        if not left[best] or full:
            continue
        same &= options["class_agnostic"] | (detections.labels == detections.labels[best])
        taken = left & same & (overlaps[best] > 0.3)
        left &= ~taken
        weights = detections.scores[taken].astype(float)
        np.testing.assert_allclose(got.boxes[row], np.average(detections.boxes[taken], 0, weights))
        points = np.average(detections.keypoints[taken, :, :2], 0, weights)
        np.testing.assert_allclose(got.keypoints[row, :, :2], points, 1e-6)
        assert got.keypoints[row, :, 2].tolist() == detections.keypoints[best, :, 2].tolist()
        assert got.scores[row] == detections.scores[best]
        row += 1
    assert row == len(got) < len(detections)
