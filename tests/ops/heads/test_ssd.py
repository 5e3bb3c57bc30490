from functools import cache

import made_heads
import numpy as np
import pytest
import reference
from made_results import assert_same_bytes
from reference import assert_matches

import detpost


@cache
def case(rows, classes, **options):
    scores, deltas, anchors = arrays = made_heads.ssd(rows, classes)
    scores[0, 1, :3] = np.nan
    return arrays, [
        reference.ssd(s, d, anchors, **options) for s, d in zip(scores, deltas, strict=True)
    ]


@pytest.mark.parametrize(
    ("rows", "classes"),
    [(1, 2), (7, 3), (33, 5), (31, 13), (17, 17), (257, 25), (40, 97), (9, 200), (2050, 4)],
)
@pytest.mark.parametrize("multi_label", [False, True])
def test_sizes_types_and_layouts(device, rows, classes, multi_label):
    options = {"multi_label": multi_label, "score_threshold": 0.25}
    (scores, deltas, anchors), expected = case(rows, classes, **options)
    found = detpost.ssd(scores, deltas, anchors, device=device, **options)
    assert_matches(found, expected, 1e-6)
    classes_last = np.ascontiguousarray(scores.swapaxes(1, 2)).swapaxes(1, 2)
    for same in (classes_last, classes_last.astype("f2"), scores.astype("f2"), scores.astype("f8")):
        again = detpost.ssd(same, deltas.reshape(2, -1, 4), anchors[None], device=device, **options)
        assert_same_bytes(again, found)


@pytest.mark.parametrize(
    "options",
    [
        {"score_threshold": None},
        {"score_threshold": 0, "multi_label": True, "max_detections": 50},
        {"class_agnostic": True, "inclusive": True, "clip": False},
        {"pre_nms_top_n": 77, "variances": (0.2, 0.2, 0.1, 0.1)},
        {"activation": "sigmoid", "score_threshold": 0.6, "multi_label": True},
        {"activation": "softmax", "score_threshold": 0.08},
    ],
    ids=str,
)
def test_options(device, options):
    arrays, expected = case(300, 21, **options)
    assert_matches(detpost.ssd(*arrays, device=device, **options), expected, 1e-6)


def test_the_option_outranks_the_files_variances(device):
    (scores, deltas, anchors), expected = case(300, 21, variances=(0.2, 0.2, 0.1, 0.1))
    arrays = {"cls_prob": scores, "loc_pred": deltas, "anchors": anchors}
    from_file = detpost.Pipeline(["ssd"])(
        {**arrays, "variances": np.float32([0.2, 0.2, 0.1, 0.1])}, device=device
    )
    assert_matches(from_file, expected, 1e-6)
    stage = {"ssd": {"variances": [0.2, 0.2, 0.1, 0.1]}}
    assert_same_bytes(detpost.Pipeline([stage])({**arrays, "variances": np.ones(4)}), from_file)


def test_classes_on_the_wrong_axis():
    scores, deltas, anchors = made_heads.ssd(30, 5)
    with pytest.raises(detpost.InputError, match="classes look last"):
        detpost.ssd(scores.swapaxes(1, 2), deltas, anchors)
