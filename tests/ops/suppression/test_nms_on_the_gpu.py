"""The GPU picks its way by sizes and options. Each must give what the CPU does."""

import made_boxes
import numpy as np
import pytest
from made_boxes import crowd
from numpy.testing import assert_array_equal

import detpost

WAYS = [
    {},
    {"max_detections": 40},
    {"max_detections": 600, "iou_threshold": 0.1},  # on past the window
    {"max_detections": 2000, "score_threshold": 0.2},  # without one
    {"pre_nms_top_n": 4096},
    {"pre_nms_top_n": 4097},
    {"class_iou_thresholds": {2: 0.1, 0: 0.8}},
    {"iou_threshold": 0.7, "eta": 0.9},
    {"iou_threshold": 0.9, "eta": 0.9997, "class_agnostic": True},
    {"iou_threshold": 0.9, "eta": 0.999999, "pre_nms_top_n": 5000},  # it never settles
    {"iou_threshold": 0.8, "eta": 0.999, "max_detections": 2500},
    {"iou_threshold": 0.4, "eta": 0.5},
]


def assert_same(boxes, scores, gpu, **options):
    ours, expected = (detpost.suppress(boxes, scores, device=d, **options) for d in (gpu, "cpu"))
    assert_array_equal(ours.source_index, expected.source_index)
    assert_array_equal(ours.labels, expected.labels)


@pytest.mark.parametrize("kind", ["float32", "float64", "rotated", "quad"])
@pytest.mark.parametrize("options", WAYS, ids=str)
def test_geometries(gpu, kind, options):
    boxes, scores = crowd(6000, dtype=np.float64 if kind == "float64" else np.float32)
    if kind in ("rotated", "quad"):
        boxes, options = made_boxes.rotated(boxes), {**options, "box_format": kind}
        boxes = made_boxes.quads(boxes) if kind == "quad" else boxes
    boxes[::97, 0] = np.nan
    labels = np.random.default_rng(1).integers(3, size=len(boxes))
    assert_same(boxes, scores.round(2), gpu, labels=labels, **options)


@pytest.mark.parametrize("kind", made_boxes.HARD)
@pytest.mark.parametrize("options", [{}, {"iou_threshold": 0.6, "eta": 0.99}], ids=str)
def test_hard_arrangements(gpu, kind, options):
    assert_same(*made_boxes.hard(kind, 6000), gpu, **options)


@pytest.mark.parametrize(("images", "rows"), [(3, 5000), (40, 2500), (128, 1500), (129, 300)])
@pytest.mark.parametrize("options", WAYS, ids=str)
def test_padded_batches_with_uneven_images(gpu, images, rows, options):
    boxes, scores = crowd(rows)
    rng = np.random.default_rng(images)
    scores = rng.permuted(np.tile(scores, (images, 1)), axis=1)
    scores[rng.random(scores.shape) < np.linspace(0, 1, images)[:, None]] = np.nan
    options = {"max_detections": 3000, **options, "padded": True}
    assert_same(np.tile(boxes, (images, 1, 1)), scores, gpu, **options)
