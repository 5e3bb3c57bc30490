"""What `detpost.compat` promises, on small cases with known answers."""

import subprocess
import sys

import compat_cases as cases
import numpy as np
import pytest
from devices import torch_for

import detpost
from detpost import compat

# The first two overlap by exactly 1/2.
BOXES = np.float32([[0, 0, 8, 8], [0, 0, 8, 4], [16, 16, 24, 24]])
SCORES = np.float32([0.5, 0.75, 0.25])


def test_the_modules_load_on_first_use():
    script = """if True:
        import sys, detpost
        assert "detpost.compat" not in sys.modules
        assert len(detpost.compat.__all__) == 7 and "detpost.compat.paddle" not in sys.modules
        for name in detpost.compat.__all__:
            assert getattr(detpost.compat, name).__all__ and name not in sys.modules
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def generate(sizes=((32, 32),), **options):
    scores = np.tile(SCORES.reshape(1, 3, 1, 1), (len(sizes), 1, 1, 1))
    deltas = np.zeros((len(sizes), 12, 1, 1), np.float32)
    arrays = scores, deltas, np.float32(sizes), BOXES, np.ones_like(BOXES)
    return compat.paddle.generate_proposals(*arrays, **options)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [1, 0, 2]),
        ({"nms_thresh": 0.4}, [1, 2]),
        ({"post_nms_top_n": 1}, [1]),
        ({"pre_nms_top_n": 0, "post_nms_top_n": -1}, [1, 0, 2]),
        ({"nms_thresh": 0, "pre_nms_top_n": 2, "post_nms_top_n": 1}, [1, 0]),
        ({"min_size": 5}, [0, 2]),
    ],
)
def test_paddle_proposals(options, rows):
    rois, probs, counts = generate(**options)
    np.testing.assert_array_equal(rois, BOXES[rows], strict=True)
    np.testing.assert_array_equal(probs, SCORES[rows, None], strict=True)
    assert counts is None


def test_paddle_gives_an_empty_image_one_zero_box():
    tiny = (0.5, 0.5)  # over the default min_size of 0.1, which counts as 1
    rois, probs, counts = generate([tiny, (32, 32), tiny, tiny], return_rois_num=True)
    np.testing.assert_array_equal(counts, np.int32([1, 3, 1, 1]), strict=True)
    assert probs[:, 0].tolist() == [0, 0.75, 0.5, 0.25, 0, 0] and not rois[[0, 4, 5]].any()


def test_paddle_nms_counts_categories_only_with_scores():
    nms, labels = compat.paddle.nms, [0, 1, 2]
    assert nms(BOXES, 0.3, None, labels, [0], top_k=1).tolist() == [0, 2]
    assert nms(BOXES, 0.3, SCORES, top_k=1).tolist() == [1, 2]
    assert nms(BOXES, 0.3, SCORES, labels, [0, 1]).tolist() == [1, 0]
    assert nms(BOXES, 0.3, SCORES, labels, [0, 2], top_k=1).tolist() == [0]
    assert nms(BOXES, 0.3, SCORES, labels, []).tolist() == []
    with pytest.raises(detpost.ConfigError, match="needs categories"):
        nms(BOXES, 0.3, SCORES, labels)


def multibox(deltas=(0,) * 12, **options):
    scores = np.stack([1 - SCORES, SCORES])[None]
    return compat.mxnet.multibox_detection(scores, [deltas], BOXES[None] / 32, **options)[0]


@pytest.mark.parametrize(
    ("options", "ids", "scores"),
    [
        ({}, [0, -1, 0], [0.75, 0.5, 0.25]),
        ({"threshold": 0.5, "nms_threshold": 0.6}, [0, 0, -1], [0.75, 0.5, -1]),
        ({"nms_topk": 1}, [0, -1, -1], [0.75, 0.5, 0.25]),
        ({"nms_topk": 1, "nms_threshold": 0}, [0, 0, 0], [0.5, 0.75, 0.25]),
        ({"threshold": 1}, [-1, -1, -1], [-1, -1, -1]),
    ],
)
def test_mxnet_rows(options, ids, scores):
    rows = multibox(**options)
    assert rows.dtype == np.float32 and rows[:, :2].T.tolist() == [ids, scores]
    assert (rows[rows[:, 1] == -1] == -1).all()


def test_mxnet_does_not_clamp_sizes():
    row = multibox((0,) * 11 + (30,), clip=False)[2]
    assert row[5] - row[3] == pytest.approx(np.exp(6) / 4, rel=1e-5)
    assert multibox((0,) * 11 + (3000,))[2].tolist() == [0, 0.25, 0.5, 0, 0.75, 1]


def test_mxnet_refuses_another_background():
    with pytest.raises(detpost.ConfigError, match="background_id must be 0"):
        multibox(background_id=1)


def test_detectron2_turns_counter_clockwise():
    # With y down, the bar rises to the right, and covers the small square there.
    boxes = np.float32([[0, 0, 40, 10, 45], [10, -10, 2, 2, 0], [10, 10, 2, 2, 0]])
    overlaps = compat.detectron2.pairwise_iou_rotated(boxes[:1], boxes)
    np.testing.assert_allclose(overlaps, [[1, 0.01, 0]], atol=1e-5)
    assert compat.detectron2.nms_rotated(boxes, [3, 2, 1], 0.005).tolist() == [0, 2]
    kept = compat.detectron2.batched_nms_rotated(boxes, [3, 2, 1], [0, 1, 0], 0.005)
    assert kept.tolist() == [0, 1, 2]


def test_box_iou_names_its_formats_and_shapes():
    with pytest.raises(detpost.ConfigError, match="Did you mean 'xyxy'"):
        compat.torchvision.box_iou(BOXES, BOXES, fmt="xyx")
    with pytest.raises(detpost.InputError, match="broadcast"):
        compat.torchvision.box_iou(np.zeros((2, 1, 4)), np.zeros((3, 1, 4)))


def calls(seed):
    rng = np.random.default_rng(seed)
    turned = np.c_[cases.boxes(rng, 60), rng.uniform(-90, 90, 60)].astype(np.float32)
    scores, labels = cases.distinct_scores(rng, 60), rng.integers(0, 3, 60)
    arrays, options = cases.paddle_nms(seed)
    return [
        (compat.paddle.generate_proposals, *cases.generate_proposals(seed)),
        (compat.paddle.nms, [], {**arrays, **options}),
        (compat.mxnet.multibox_detection, *cases.multibox_detection(seed)),
        (compat.torchvision.batched_nms, [cases.boxes(rng, 60), scores, labels, 0.3], {}),
        (compat.torchvision.box_iou, [turned.reshape(2, 30, 5), turned], {"fmt": "xywhr"}),
        (compat.detectron2.batched_nms_rotated, [turned, scores, labels, 0.3], {}),
        (compat.detectron2.pairwise_iou_rotated, [turned, turned], {}),
    ]


def test_tensors_give_what_arrays_give(place):
    torch = torch_for(place)

    def moved(value):
        return torch.from_numpy(value).to(place) if isinstance(value, np.ndarray) else value

    for seed in range(24):
        for call, arrays, options in calls(seed):
            expected = call(*arrays, **options)
            results = call(*map(moved, arrays), **{key: moved(o) for key, o in options.items()})
            if not isinstance(expected, tuple):
                expected, results = [expected], [results]
            for got, wanted in zip(results, expected, strict=True):
                assert got.device.type == place
                np.testing.assert_array_equal(got.cpu().numpy(), wanted, strict=True)
