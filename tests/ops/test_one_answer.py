"""The same bytes on every device, at every SIMD level and thread count."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import made_boxes
import numpy as np
import pytest
from devices import simd_level, threads
from made_results import assert_same_bytes

import detpost

F = np.float32
JOBS = [
    ("rpn", {"proposals": {}}),
    (
        "rpn",
        {"proposals": {"pre_nms_top_n": None, "post_nms_top_n": None, "activation": "sigmoid"}},
    ),
    ("rpn_fpn", {"proposals": {"pre_nms_top_n": 1000, "pixel_offset": True, "eta": 0.999}}),
    ("ssd", {"ssd": {}}),
    ("ssd", {"ssd": {"multi_label": True, "score_threshold": 0.03}}),
    ("ssd", {"ssd": {"activation": "softmax", "max_detections": 100}}),
    ("yolox", {"yolo": {"variant": "yolox", "multi_label": True, "score_threshold": 0.001}}),
    ("detr", {"detr": {}}),
    ("detr", {"detr": {"activation": "sigmoid"}}),
]


@cache
def sample(path):
    return dict(np.load(path))


@pytest.mark.parametrize(("name", "stage"), JOBS, ids=str)
def test_real_outputs(device, sample_data, name, stage):
    def work(where):
        return detpost.Pipeline([stage])(sample(sample_data / f"{name}.npz"), device=where)

    with simd_level("baseline"), threads(1):
        expected = work("cpu")
    with threads(5):
        assert_same_bytes(work(device), expected)
    assert len(expected) >= 1000


@pytest.mark.parametrize("kind", ["crowd", *made_boxes.HARD])
@pytest.mark.parametrize("box_format", ["xyxy", "rotated", "quad"])
def test_large_inputs(gpu, kind, box_format):
    count = 20_000 if box_format == "xyxy" else 3000
    boxes, scores = made_boxes.hard(kind, count)
    if box_format != "xyxy":
        boxes = made_boxes.rotated(boxes) * F([1, 1, 1, 1, kind in ("crowd", "heaps", "giants")])
        boxes = made_boxes.quads(boxes) if box_format == "quad" else boxes
    for options in (
        {},
        {"image_index": np.arange(count) * 5 // count // 2, "max_detections": 2500},
    ):
        found = [
            detpost.suppress(boxes, scores, box_format=box_format, device=d, **options)
            for d in ("cpu", gpu)
        ]
        assert_same_bytes(*found)


def test_calls_from_several_threads(device):
    inputs = [made_boxes.crowd(300 * (1 + seed % 6), seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: detpost.suppress(*pair, device=device), inputs))
    for pair, found in zip(inputs, results, strict=True):
        assert_same_bytes(found, detpost.suppress(*pair))


def ulps(values, exact):
    return np.abs(values - exact) / np.spacing(exact.astype(F))


def test_sigmoid_and_exp_are_within_two_ulp(device):
    x = F(np.linspace(-103, 88, 40_000))
    detections = detpost.suppress(
        np.ones((len(x), 4), F), x, activation="sigmoid", iou_threshold=None, device=device
    )
    assert (
        ulps(detections.scores, 1 / (1 + np.exp(-x[detections.source_index].astype(float)))).max()
        <= 2
    )

    x, pred = x[x > -85], np.zeros(((x > -85).sum(), 6), F)
    pred[:, 3], pred[:, 4:] = x, 1
    options = {
        "strides": [1],
        "input_hw": (1, len(x)),
        "iou_threshold": None,
        "max_detections": None,
    }
    heights = 2 * detpost.yolo(pred, variant="yolox", device=device, **options).boxes[:, 3]
    assert ulps(heights, np.exp(x.astype(float))).max() <= 2
