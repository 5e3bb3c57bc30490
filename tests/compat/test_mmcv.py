"""The stand-ins for mmcv.ops, against plain loops that follow its documentation."""

import numpy as np
import pytest
from devices import torch_for

from detpost import ConfigError
from detpost.compat import mmcv

_RNG = np.random.default_rng(0)
_CORNERS = _RNG.uniform(0, 40, (120, 2))
BOXES = np.float32(np.hstack([_CORNERS, _CORNERS + _RNG.uniform(5, 20, (120, 2))]))
SCORES, LABELS = _RNG.random(120, np.float32), _RNG.integers(3, size=120)
# Long boxes. The second lies along the first if angles are clockwise, and else beside it.
DIAGONAL = np.float32([[0, 0, 40, 2, np.pi / 4], [2, 2, 40, 2, np.pi / 4]])


def in_turns(weight, offset=0, least=0.0, labels=0 * LABELS):
    """Indices and scores, where the best box left multiplies the others by weight(iou)."""
    scores, left, turns = np.float64(SCORES), list(np.flatnonzero(least <= SCORES)), []
    areas = (BOXES[:, 2:] - BOXES[:, :2] + offset).prod(axis=1)
    while left:
        left.remove(best := max(left, key=scores.__getitem__))
        turns.append((best, scores[best]))
        for other in [n for n in left if labels[n] == labels[best]]:
            low, high = np.maximum(*BOXES[[best, other], :2]), np.minimum(*BOXES[[best, other], 2:])
            shared = (high - low + offset).clip(0).prod()
            scores[other] *= weight(shared / (areas[best] + areas[other] - shared))
            if scores[other] < least or scores[other] == 0:
                left.remove(other)
    return np.array(turns).T


def check(result, expected, most=None):
    (dets, keep), (indices, scores) = result, expected[:, :most]
    assert keep.tolist() == indices.tolist()
    np.testing.assert_allclose(dets, np.c_[BOXES[keep], scores], rtol=1e-5)


@pytest.mark.parametrize("offset", [0, 1])
def test_nms(offset):
    check(mmcv.nms(BOXES, SCORES, 0.3, offset), in_turns(lambda iou: iou <= 0.3, offset))
    check(
        mmcv.nms(BOXES, SCORES, 0.3, offset, 0.5, 9),
        in_turns(lambda iou: iou <= 0.3, offset, 0.5),
        9,
    )
    assert mmcv.nms(BOXES, SCORES, 0.3, offset, SCORES.max())[0].shape == (0, 5)


@pytest.mark.parametrize(
    ("method", "weight"),
    [
        ("linear", lambda iou: 1 - iou if iou >= 0.3 else 1),
        ("gaussian", lambda iou: np.exp(-(iou**2) / 0.5)),
        ("naive", lambda iou: iou < 0.3),
    ],
)
def test_soft_nms(method, weight):
    check(mmcv.soft_nms(BOXES, SCORES, method=method, min_score=0.05), in_turns(weight, 0, 0.05))
    config = {"type": "soft_nms", "method": method, "offset": 1, "max_num": 40}
    check(mmcv.batched_nms(BOXES, SCORES, LABELS, config), in_turns(weight, 1, 1e-3, LABELS), 40)


def test_batched_nms():
    config = {"type": "nms", "iou_threshold": 0.3, "split_thr": 10}
    check(
        mmcv.batched_nms(BOXES, SCORES, LABELS, config),
        in_turns(lambda iou: iou <= 0.3, labels=LABELS),
    )
    check(mmcv.batched_nms(BOXES, SCORES, LABELS, config, True), in_turns(lambda iou: iou <= 0.3))
    check(mmcv.batched_nms(BOXES, SCORES, LABELS, None), in_turns(lambda iou: 1))
    assert config["split_thr"] == 10
    with pytest.raises(ConfigError, match="no type 'print'"):
        mmcv.batched_nms(BOXES, SCORES, LABELS, {"type": "print"})


def test_rotated_and_3d_boxes():
    scores = np.float32([0.5, 0.75])
    dets, keep = mmcv.nms_rotated(DIAGONAL, scores, 0.5)
    assert (dets.tolist(), keep.tolist()) == ([[*DIAGONAL[1], 0.75]], [1])
    assert len(mmcv.nms_rotated(DIAGONAL, scores, 0.5, clockwise=False)[1]) == 2
    assert len(mmcv.nms_rotated(DIAGONAL, scores, 0.5, labels=np.arange(2))[1]) == 2
    assert mmcv.nms_rotated(DIAGONAL[:0], scores[:0], 0.5)[1] is None
    solids = np.insert(DIAGONAL, [2, 4], [[0, 1], [50, 1]], axis=1)
    assert mmcv.nms3d(solids, scores, 0.5).tolist() == [1]
    assert mmcv.nms3d_normal(solids, scores, 0.5).tolist() == [1, 0]


def test_intersection_over_the_first_box():
    boxes = np.float32([[0, 0, 10, 10, 0], [0, 0, 4, 5, 1], [0, 0, 0, 0, 0]])
    expected = [[1, 0.2, 0], [1, 1, 0], [0, 0, 0]]
    np.testing.assert_allclose(mmcv.box_iou_rotated(boxes, boxes, "iof"), expected, atol=1e-5)
    paired = mmcv.box_iou_rotated(boxes[:2], boxes[1::-1], "iof", aligned=True)
    np.testing.assert_allclose(paired, [0.2, 1], atol=1e-5)
    assert mmcv.box_iou_rotated(boxes, boxes)[1, 0] == pytest.approx(0.2, abs=1e-5)


def test_tensors_give_what_arrays_give(place):
    torch = torch_for(place)
    turned = np.c_[BOXES, SCORES]
    for function, *arrays, option in [
        (mmcv.nms, BOXES, SCORES, 0.3),
        (mmcv.batched_nms, BOXES, SCORES, LABELS, {"type": "soft_nms"}),
        (mmcv.batched_nms, BOXES, SCORES, LABELS, None),
        (mmcv.batched_nms, turned, SCORES, LABELS, {"type": "nms_rotated", "iou_threshold": 0.3}),
        (mmcv.box_iou_rotated, turned, turned[:9], "iof"),
    ]:
        results = function(*(torch.tensor(array, device=place) for array in arrays), option)
        for result, expected in zip(results, function(*arrays, option), strict=True):
            assert result.device.type == place and result.tolist() == expected.tolist()
