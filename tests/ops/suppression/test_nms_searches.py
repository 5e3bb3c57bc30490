"""Inputs aimed at the searches for overlapping boxes, each of which may miss nothing."""

from functools import cache

import made_boxes
import numpy as np
import pytest
import reference
from made_boxes import crowd
from numpy.testing import assert_array_equal

import detpost

F = np.float32


def pairs_at_the_limit(iou, count=400):
    """A box and, sharing one side with it, a longer one: no centres at this IoU are further apart.

    Half of the pairs are just over the IoU, and they point in all four directions.
    """
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 1500, (count, 2))
    small = np.hstack([corners, corners + rng.uniform(4, 20, (count, 2))])
    side, rows = rng.integers(4, size=count), np.arange(count)
    length = small[rows, side] - small[rows, side ^ 2]
    long = small.copy()
    long[rows, side] += length * (1 / iou * rng.choice([0.999, 1.001], count) - 1)
    return np.vstack([small, long]), rng.random(2 * count, F)


@pytest.mark.parametrize("iou", [0.2, 0.4, 0.5, 0.75, 0.95])
@pytest.mark.parametrize("kind", ["float32", "far float32", "far float64", "rotated"])
def test_centres_as_far_apart_as_they_can_be(device, kind, iou):
    boxes, scores = pairs_at_the_limit(iou)
    boxes = {
        "float32": F(boxes),
        "far float32": F(boxes - 3e6),
        "far float64": boxes + 1e9,
        "rotated": F(
            np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], 0 * scores]
        ),
    }[kind]
    expected = reference.nms(boxes, scores, iou_threshold=iou)
    assert 0.6 < len(expected) / len(boxes) < 0.9
    box_format = "rotated" if kind == "rotated" else "xyxy"
    keep = detpost.nms(boxes, scores, iou, box_format=box_format, device=device)
    assert_array_equal(keep, expected)


@pytest.mark.parametrize("dtype", [F, np.float64])
@pytest.mark.parametrize("pixel_offset", [False, True])
def test_unusable_boxes_in_a_crowd(device, dtype, pixel_offset):
    boxes, scores = crowd(900, dtype=dtype)
    boxes[::7] = boxes[::7, [2, 3, 0, 1]]
    boxes[1::31, 2] = boxes[1::31, 0] - pixel_offset
    boxes[2::41, 1], boxes[3::43, 2] = np.nan, np.inf
    boxes[4] = [-3e38, 5, 3e38, -5]
    expected = reference.nms(boxes, scores, pixel_offset=pixel_offset)
    keep = detpost.nms(boxes, scores, pixel_offset=pixel_offset, device=device)
    assert_array_equal(keep, expected)


@pytest.mark.parametrize("place", [1e17, 1e19, 3.4e38, 1e300])
def test_rotated_boxes_at_the_end_of_the_numbers(device, place):
    boxes, scores = crowd(200, dtype=np.float64)
    boxes = made_boxes.rotated(boxes)
    boxes[:, 1] = 0
    expected = reference.nms(boxes, scores)
    boxes[:, 1] = place
    assert_array_equal(detpost.nms(boxes, scores, box_format="rotated", device=device), expected)


def test_labels_that_differ_only_in_their_high_bits(device):
    boxes, scores = crowd(600)
    labels = np.random.default_rng(0).choice([0, 2**32, -1, 2**32 - 1], 600)
    keep = detpost.nms(boxes, scores, labels=labels, device=device)
    assert_array_equal(keep, reference.nms(boxes, scores, labels))


def test_a_chain_longer_than_any_part_of_it_that_is_settled_alone(device):
    boxes, scores = made_boxes.hard("chain", 140_000)
    boxes = boxes[:, [1, 0, 3, 2]]
    assert_array_equal(detpost.nms(boxes, scores, device=device), np.arange(0, 140_000, 2))
    assert_array_equal(detpost.nms(boxes, -scores, device=device), np.arange(139_999, 0, -2))


@cache
def large_case(kind):
    """Too many for the reference. With class thresholds, the CPU tests each box in its turn."""
    boxes, scores = crowd(150_000, dtype=np.float64 if kind == "float64" else F)
    boxes = made_boxes.rotated(boxes) if kind == "rotated" else boxes
    options = {"box_format": "rotated"} if kind == "rotated" else {}
    scores = scores.round(3)
    expected = detpost.nms(boxes, scores, 0.3, class_iou_thresholds={1: 0.3}, **options)
    return boxes, scores, options, expected


@pytest.mark.parametrize("kind", ["float32", "float64", "rotated"])
def test_a_large_crowd(device, kind):
    boxes, scores, options, expected = large_case(kind)
    assert_array_equal(detpost.nms(boxes, scores, 0.3, device=device, **options), expected)
