from functools import cache

import made_heads
import numpy as np
import pytest
import reference
from made_results import assert_same_bytes
from numpy.testing import assert_array_equal
from reference import assert_matches

import detpost

F = np.float32
PYRAMID = ((20, 24), (10, 12), (5, 6))


@cache
def case(grids, **options):
    scores, deltas, anchors, shape = arrays = made_heads.pyramid(grids)
    deltas[0][0, 2, 0, 0], deltas[0][1, 1, 0, 0] = 50, np.nan  # one is clamped, one dropped
    scores[0][:, 0, 0, 0] = 9
    expected = [
        reference.proposals(
            [s[i] for s in scores], [d[i] for d in deltas], anchors, shape[i], **options
        )
        for i in range(2)
    ]
    return arrays, expected


@pytest.mark.parametrize("grid", [(1, 1), (1, 11), (11, 1), (5, 17), (18, 19), (27, 26)], ids=str)
def test_one_level(device, grid):
    (scores, deltas, anchors, shape), expected = case((grid,))
    found = detpost.proposals(scores[0], deltas[0], anchors[0], shape, device=device)
    assert_matches(found, expected)
    assert found.space == "network"
    assert_array_equal(found.image_shape, shape)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pre_nms_top_n": 150, "max_detections": 200},
        {"pre_nms_top_n": None, "max_detections": None},
        {"pixel_offset": True, "min_size": 20, "iou_threshold": 0.5},
        {"eta": 0.99, "iou_threshold": 0.8},
        {"iou_threshold": None, "pre_nms_top_n": 99, "min_size": 30},
        {"score_threshold": 0.5},
    ],
    ids=str,
)
def test_pyramid(device, options):
    arrays, expected = case(PYRAMID, **options)
    assert_matches(detpost.proposals(*arrays, device=device, **options), expected)


def test_variances(device):
    (scores, deltas, anchors, shape), expected = case(PYRAMID, variances=(0.5, 0.5, 2, 2))
    row = F([0.5, 0.5, 2, 2])
    for variances in (row, list(row), [np.broadcast_to(row, level.shape) for level in anchors]):
        assert_matches(
            detpost.proposals(scores, deltas, anchors, shape, variances=variances, device=device),
            expected,
        )


def test_variances_that_miss_a_level_are_not_passed_over():
    scores, deltas, anchors, shape = made_heads.pyramid(PYRAMID)
    variances = [F([0.5, 0.5, 2, 2])] * 2
    with pytest.raises(detpost.InputError, match="no array 'variances_2'"):
        detpost.proposals(scores, deltas, anchors, shape, variances=variances)
    with pytest.raises(detpost.InputError, match="no array 'variances'"):
        detpost.proposals(scores[0], deltas[0], anchors[0], shape, variances=variances)


def test_every_way_to_give_the_same_levels(device):
    (scores, deltas, anchors, shape), _ = case(PYRAMID)
    expected = detpost.proposals(scores, deltas, anchors, shape)
    joined = np.concatenate([level.reshape(-1, 4) for level in anchors])
    tables = [
        [np.stack([reference.as_table(i, 3) for i in a]) for a in arrays]
        for arrays in (scores, deltas)
    ]
    whole = [np.concatenate(levels, axis=1) for levels in tables]
    last = [
        [np.ascontiguousarray(a.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2) for a in x]
        for x in (scores, deltas)
    ]
    columns_first = [[np.asfortranarray(a) for a in x] for x in (scores, deltas, anchors)]
    made = {"anchor_sizes": [32, 64, 128], "input_hw": (160, 192)}
    for arguments, options in [
        ((scores, deltas, joined), {}),
        ((*last, anchors), {}),
        (columns_first, {}),
        ((*tables, joined), {}),
        ((*whole, joined), {"level_sizes": np.array([1440, 360, 90])}),
        ((scores, deltas, None), made),
        ((*whole, None), {**made, "strides": [8, 16, 32]}),
    ]:
        assert_same_bytes(detpost.proposals(*arguments, shape, device=device, **options), expected)


def test_an_image_alone_gives_what_it_gives_in_a_batch(device):
    (scores, deltas, anchors, shape), _ = case(((18, 19),))
    alone = detpost.proposals(scores[0][1], deltas[0][1], anchors[0], shape[1], device=device)
    second = detpost.proposals(scores, deltas, anchors, shape).images(1, 2)
    assert_same_bytes(alone, second.replace(image_ids=np.array([0])))


def test_activations(device):
    (scores, deltas, anchors, shape), _ = case(((18, 19),))
    plain = detpost.proposals(scores, deltas, anchors, shape)
    pairs = np.concatenate([np.zeros_like(scores[0]), scores[0]], axis=1)
    for raw, activation in ((scores, "sigmoid"), (pairs, "softmax")):
        found = detpost.proposals(raw, deltas, anchors, shape, activation=activation, device=device)
        assert_array_equal(found.source_index, plain.source_index)
        assert not found.labels.any()
        np.testing.assert_allclose(
            found.scores, reference.activate(plain.scores, "sigmoid"), rtol=1e-6
        )


def test_rotated_anchors(device):
    rng = np.random.default_rng(0)
    scores, deltas = rng.random((1, 2, 6, 7), F), rng.normal(0, 0.2, (1, 10, 6, 7)).astype(F)
    y, x = np.mgrid[:6, :7].reshape(2, -1, 1) * 8 + np.zeros(2)
    anchors = F(np.stack(np.broadcast_arrays(x, y, 32, 8, [-30, 30]), -1).reshape(-1, 5))
    d = reference.as_table(deltas[0], 2)
    boxes = np.column_stack(
        [
            anchors[:, :2] + d[:, :2] * anchors[:, 2:4],
            np.exp(d[:, 2:4]) * anchors[:, 2:4],
            -(anchors[:, 4] + np.degrees(d[:, 4])),
        ]
    )
    expected = [reference.detect(boxes, reference.as_table(scores[0], 2), iou_threshold=0.3)]
    options = {"iou_threshold": 0.3, "angle": "ccw_degrees", "device": device}
    assert_matches(detpost.proposals(scores, deltas, anchors, [48, 56], **options), expected)
    made = {
        "anchor_sizes": [16],
        "anchor_ratios": [0.25],
        "anchor_angles": [-30, 30],
        "strides": [8],
    }
    assert_matches(detpost.proposals(scores, deltas, None, [48, 56], **options, **made), expected)


def test_padded_pyramid(device):
    arrays, expected = case(PYRAMID, score_threshold=0.5)
    padded = detpost.proposals(
        *arrays, score_threshold=0.5, post_nms_top_n=300, padded=True, device=device
    )
    for image, (_, _, _, rows) in enumerate(expected):
        assert padded.source_index[image].tolist() == [*rows, *[-1] * (300 - len(rows))]
        assert padded.counts[image] == len(rows)


@pytest.mark.parametrize(("images", "grid"), [(0, (3, 5)), (2, (0, 5))])
def test_empty_input(device, images, grid):
    found = detpost.proposals(*made_heads.pyramid([grid], images), device=device)
    assert (found.boxes.shape, found.image_count) == ((0, 4), images)


def test_real_outputs(device, sample_data):
    arrays = dict(np.load(sample_data / "rpn.npz"))
    scores, deltas, anchors, shape = (
        arrays[n] for n in ("scores", "deltas", "anchors", "im_shape")
    )
    expected = [reference.proposals([scores[0]], [deltas[0]], [anchors], shape[0])]
    assert_matches(
        detpost.proposals(scores[:1], deltas[:1], anchors, shape[:1], device=device), expected
    )


def test_a_level_without_its_scores_is_not_passed_over():
    scores, deltas, anchors, shape = made_heads.pyramid(PYRAMID)
    with pytest.raises(detpost.InputError, match="no array 'scores_2'"):
        detpost.proposals(scores[:2], deltas, anchors, shape)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"deltas": np.zeros((2, 12, 5, 3))}, r"deltas must have shape \(2, 4A, 3, 5\)"),
        ({"anchors": np.zeros((5, 3, 3, 4))}, "H and W look swapped"),
        ({"anchors": None}, "no array 'anchors'.*anchor_sizes"),
        ({"image_shape": np.ones((2, 3))}, "first two columns"),
        ({"image_shape": None}, "no array 'image_shape'"),
        ({"scores": np.zeros((2, 6, 3, 5))}, "2 if activation is softmax"),
        (
            {"scores": np.zeros((2, 3, 5, 3)), "deltas": np.zeros((2, 3, 5, 12))},
            "channels look last",
        ),
        ({"post_nms_top_n": 5, "max_detections": 5}, "given twice"),
    ],
)
def test_mistakes_are_named(change, message):
    scores, deltas, anchors, shape = made_heads.pyramid([(3, 5)])
    arguments = {
        "scores": scores[0],
        "deltas": deltas[0],
        "anchors": anchors[0],
        "image_shape": shape,
    }
    with pytest.raises(detpost.DetpostError, match=message):
        detpost.proposals(**{**arguments, **change})
