import numpy as np
import pytest

import detpost


def reference(boxes):
    cosine, sine = np.cos(np.radians(boxes[:, 4])), np.sin(np.radians(boxes[:, 4]))
    axes = np.moveaxis(np.array([[cosine, -sine], [sine, cosine]]), -1, 0) * boxes[:, None, 2:4]
    covariances = axes @ axes.swapaxes(1, 2) / 12
    mean, offsets = (covariances[:, None] + covariances) / 2, boxes[:, None, :2] - boxes[:, :2]
    spreads = np.linalg.det(covariances)
    distance = np.einsum("abi,abij,abj->ab", offsets, np.linalg.inv(mean), offsets) / 8
    distance += np.log(np.linalg.det(mean) / np.sqrt(spreads[:, None] * spreads)) / 2
    return 1 - np.sqrt((1 - np.exp(-distance)).clip(0))


@pytest.mark.parametrize("count", [60, 1200])
def test_probiou_and_nms_by_it(device, count):
    side = 8 * count**0.5
    boxes = np.random.default_rng(0).uniform(
        [0, 0, 5, 5, -200], [side, side, 60, 60, 200], (count, 5)
    )
    boxes[1] = boxes[0] + 0.01
    options = {"box_format": "rotated", "overlap": "probiou", "device": device}
    got = detpost.iou(boxes, boxes, **options)
    touch = detpost.iou(boxes, boxes, box_format="rotated") > 0
    np.testing.assert_allclose(got, reference(boxes) * touch, atol=1e-5)
    assert (got.diagonal() == 1).all() and (got == got.T).all()
    kept = []
    for row in range(count):
        kept += [] if (got[kept, row] > 0.45).any() else [row]
    assert detpost.nms(boxes, -np.arange(count), 0.45, **options).tolist() == kept


def test_other_boxes_are_refused():
    with pytest.raises(detpost.ConfigError, match="rotated"):
        detpost.iou(np.ones((1, 4)), np.ones((1, 4)), overlap="probiou")
