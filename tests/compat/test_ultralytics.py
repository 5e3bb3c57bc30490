"""The stand-in for non_max_suppression: by itself, and beside Ultralytics, run as a black box."""

import numpy as np
import pytest
from devices import torch_for

from detpost import ConfigError
from detpost.compat.ultralytics import non_max_suppression


def prediction(classes=5, further=0, seed=0):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 20, 20], [200, 200, 90, 90], (3, 400, 4))
    scores = rng.random((3, 400, classes)) ** 6 * [[[1]], [[0]], [[1]]]
    rows = np.concatenate([boxes, scores, rng.normal(size=(3, 400, further))], -1)
    return np.float32(rows.transpose(0, 2, 1))


def finished():
    rows = prediction(1, 1).transpose(0, 2, 1)
    rows[..., 5] = np.arange(400) % 3
    return np.take_along_axis(rows, np.argsort(-rows[..., 4:5], axis=1), axis=1)


CASES = [
    (prediction(), {}),
    (prediction(), {"conf_thres": 0.001, "iou_thres": 0.7, "multi_label": True, "max_det": 50}),
    (prediction(), {"classes": [1, 4], "max_det": 20}),
    (prediction(), {"classes": [0, 2], "agnostic": True, "multi_label": True}),
    (prediction(), {"max_nms": 30}),
    (prediction(2, 9), {"nc": 2}),
    (prediction(1), {"multi_label": True}),
    (prediction(3, 1), {"nc": 3, "rotated": True, "iou_thres": 1.0}),
    (prediction(3, 1), {"nc": 3, "rotated": True}),
    (prediction(3, 1), {"nc": 3, "rotated": True, "conf_thres": 0.001, "multi_label": True}),
    (
        prediction(3, 1),
        {"nc": 3, "rotated": True, "iou_thres": 0.7, "agnostic": True, "max_det": 9},
    ),
    (prediction(3, 1), {"nc": 3, "rotated": True, "classes": [0, 2], "max_nms": 60}),
    (finished(), {"max_det": 30}),
    (finished(), {"classes": [2], "max_det": 10, "end2end": True}),
]


@pytest.mark.parametrize(("pred", "options"), CASES, ids=range(len(CASES)))
def test_the_rows_are_those_of_ultralytics(offline, pred, options):
    original = pytest.importorskip("ultralytics.utils.nms").non_max_suppression
    torch, options = torch_for("cpu"), options | {"max_time_img": 1000}
    ours = non_max_suppression(torch.tensor(pred), **options)
    theirs = original(torch.tensor(pred), **options)
    assert len(ours[0]) > 3
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)
    if pred.shape[-1] != 6:
        ours, theirs = (
            [
                places.reshape(-1).tolist()
                for places in call(torch.tensor(pred), **options, return_idxs=True)[1]
            ]
            for call in (non_max_suppression, original)
        )
        assert ours == theirs


def test_a_score_must_exceed_the_threshold_and_further_channels_follow():
    rows = [[5, 5, 10, 10, 0.25, 0, 7], [50, 50, 10, 20, 0.1, 0.5, 8], [51, 50, 10, 20, 0, 0.4, 9]]
    (kept,), (places,) = non_max_suppression(
        (np.float32([rows]).transpose(0, 2, 1), None), nc=2, return_idxs=True
    )
    assert (kept.tolist(), places.tolist()) == ([[45, 40, 55, 60, 0.5, 1, 8]], [1])
    with pytest.raises(ConfigError, match="labels"):
        non_max_suppression(prediction(), labels=[[[0, 1, 1, 1, 1]]])


@pytest.mark.parametrize(("pred", "options"), CASES, ids=range(len(CASES)))
def test_tensors_give_what_arrays_give(place, pred, options):
    tensor = torch_for(place).tensor(pred, device=place)
    rows = non_max_suppression(tensor, **options)
    assert rows[0].device == tensor.device and np.array_equal(tensor.cpu(), pred)
    assert [r.tolist() for r in rows] == [r.tolist() for r in non_max_suppression(pred, **options)]
