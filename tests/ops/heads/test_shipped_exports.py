"""Shipped configs for which there are no real outputs, on arrays whose answer is known."""

import numpy as np
import pytest

from detpost import Pipeline


def test_rt_detr_keeps_overlapping_rows_and_their_labels(device):
    rows = [
        [0.5, 0.5, 0.5, 0.25, 0.6, 7],
        [0.5, 0.5, 0.5, 0.25, 0.9, 7],
        [0.1, 0.1, 0.1, 0.1, 0.2, 1],
    ]
    arrays = {"output0": np.float32([rows]), "image_hw": [[400, 800]]}
    detections = Pipeline.from_yaml("rt_detr")(arrays, device=device)
    assert detections.boxes.tolist() == [[200, 150, 600, 250]] * 2
    assert (detections.labels.tolist(), detections.source_index.tolist()) == ([7, 7], [1, 0])


def test_quantised_tflite_fractions_leave_their_letterbox(device):
    columns = np.array([[64, 64, 64, 16, 8, 96], [64, 64, 64, 16, 8, 64], [9, 9, 9, 9, 8, 8]]).T
    arrays = {"output0": np.int8([columns - 100]), "output0_scale": np.float32(1 / 128)}
    arrays |= {
        "output0_zero_point": np.int8(-100),
        "input_hw": [320, 320],
        "image_hw": [[320, 640]],
    }
    detections = Pipeline.from_yaml("yolov8_tflite")(arrays, device=device)
    assert detections.boxes.tolist() == [[160, 120, 480, 200]]
    assert (detections.labels.tolist(), detections.scores.tolist()) == ([1], [0.75])


def test_top_down_peaks_lie_in_the_padded_crop(device):
    y, x = np.mgrid[:64, :48]
    maps = np.broadcast_to(np.exp(-((x - 12.25) ** 2 + (y - 40.5) ** 2) / 8), (2, 17, 64, 48))
    arrays = {"boxes": np.float32([[100, 100, 160, 228]] * 2), "scores": np.float32([0.9, 0.8])}
    pipeline = Pipeline.from_yaml("top_down_pose")
    (points,) = pipeline(arrays | {"heat_maps": maps.astype("f4")}, device=device).keypoints
    # The crop is 120 × 160 about (130, 164), so a cell has 2.5 pixels.
    assert points[:, :2] == pytest.approx(
        np.tile([70 + 12.25 * 2.5, 84 + 40.5 * 2.5], (17, 1)), abs=0.01
    )
