import numpy as np
import pytest

import detpost
from detpost import InputError
from detpost.detections.masks import from_bitmaps


def rows(rng):
    boxes = np.tile(np.float32([0, 0, 30, 20]), (2, 25, 1)) * rng.uniform(0.8, 1, (2, 25, 1))
    detections = detpost.suppress(boxes, rng.integers(1, 9, (2, 25, 2)) / 8, iou_threshold=None)
    return detections.replace(image_shape=np.float32([[20, 30]] * 2))


def greedy(detections, overlaps, iou_threshold, class_agnostic, max_detections):
    """`overlaps[kept, other]`."""
    kept = []
    for row in range(len(detections)):
        own = [k for k in kept if detections.image_index[k] == detections.image_index[row]]
        rivals = [
            k for k in own if class_agnostic or detections.labels[k] == detections.labels[row]
        ]
        if len(own) != max_detections and not (overlaps[rivals, row] > iou_threshold).any():
            kept.append(row)
    assert 2 < len(kept) < len(detections)
    return detections[kept]


@pytest.fixture(params=range(4))
def case(request):
    options = {
        "class_agnostic": bool(request.param % 2),
        "max_detections": [None, 3][request.param // 2],
    }
    return np.random.default_rng(request.param), {"iou_threshold": 0.45, **options}


def test_masks_suppress_by_their_pixels(case):
    rng, options = case
    detections, (y, x) = rows(rng), np.mgrid[:20, :30]
    cx, cy, radius = rng.uniform(0, [[[[30]]], [[[20]]], [[[14]]]], (3, len(detections), 1, 1))
    bitmaps = np.hypot(x - cx, y - cy) < radius
    detections.masks, flat = from_bitmaps(bitmaps), bitmaps.reshape(len(detections), -1).astype(int)
    common = flat @ flat.T
    overlaps = common / (flat.sum(1) + flat.sum(1)[:, None] - common).clip(1)
    got, expected = detpost.mask_nms(detections, **options), greedy(detections, overlaps, **options)
    assert got.source_index.tolist() == expected.source_index.tolist()
    assert got.masks.data.tolist() == expected.masks.data.tolist()


def test_keypoints_suppress_by_their_similarity(case):
    rng, options = case
    detections, sigmas = rows(rng), np.array([0.05, 0.1, 0.2])
    detections.keypoints = points = np.float32(rng.random((len(detections), 3, 3)) * [12, 12, 1])
    squared = ((points[:, None, :, :2] - points[:, :, :2]) ** 2).sum(-1)
    near = np.exp(-squared / (8 * sigmas**2 * detections.boxes[:, 2:].prod(1)[:, None, None]))
    counts = points[:, None, :, 2] > 0.4
    overlaps = (near * counts).sum(-1) / counts.sum(-1).clip(1)
    got = detpost.keypoint_nms(detections, **options, sigmas=sigmas, keypoint_threshold=0.4)
    assert got.keypoints.tolist() == greedy(detections, overlaps, **options).keypoints.tolist()


def test_a_result_without_the_field_is_refused():
    detections = rows(np.random.default_rng(0))
    with pytest.raises(InputError, match="no masks"):
        detpost.mask_nms(detections)
    with pytest.raises(InputError, match="2 keypoints and 17 sigmas"):
        detpost.keypoint_nms(
            detections.replace(keypoints=np.ones((len(detections), 2, 3), np.float32))
        )
