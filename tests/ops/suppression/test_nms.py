from functools import cache

import made_boxes
import numpy as np
import pytest
import reference
from made_boxes import crowd
from numpy.testing import assert_array_equal

import detpost

F = np.float32


@cache
def case(count, labelled=False, dtype=F, **options):
    boxes, scores = crowd(count, seed=count, dtype=dtype)
    scores = scores.round(2)  # ties everywhere
    labels = np.random.default_rng(1).integers(3, size=count) if labelled else None
    return boxes, scores, labels, reference.nms(boxes, scores, labels, **options)


@pytest.mark.parametrize("count", made_boxes.SIZES)
def test_sizes_around_every_width(device, count):
    boxes, scores, _, expected = case(count)
    keep = detpost.nms(boxes, scores, device=device)
    assert keep.dtype == np.int64
    assert_array_equal(keep, expected)


OPTIONS = [
    {"iou_threshold": 0.0},
    {"iou_threshold": 0.0, "inclusive": True},
    {"iou_threshold": 0.05},
    {"iou_threshold": 0.9},
    {"iou_threshold": None, "pre_nms_top_n": 1500},
    {"iou_threshold": None, "max_detections": 1100},
    {"iou_threshold": 0.9, "eta": 0.999},
    {"iou_threshold": 0.7, "eta": 0.3, "max_detections": 400},
    {"score_threshold": 0.35},
    {"pre_nms_top_n": 1100},
    {"pre_nms_top_n": 0},
    {"max_detections": 0},
    {"max_detections": 1},
    {"max_detections": 100},
    {"max_detections": 1300},
    {"max_detections": 2100, "iou_threshold": 0.8},
    {"pixel_offset": True},
    {"class_agnostic": True},
    {"overlap": "ios"},
    {"overlap": "diou", "iou_threshold": 0.3},
]


@pytest.mark.parametrize("count", [300, 2600])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options(device, count, options):
    boxes, scores, labels, expected = case(count, True, **options)
    assert_array_equal(
        detpost.nms(boxes, scores, labels=labels, device=device, **options), expected
    )


@pytest.mark.parametrize("count", [300, 1500])
def test_class_iou_thresholds(device, count):
    boxes, scores, labels, _ = case(count, True)
    own = {2: 0.1, 0: 0.8, 77: 0.3}
    keep = detpost.nms(boxes, scores, labels=labels, class_iou_thresholds=own, device=device)
    assert_array_equal(keep, reference.nms(boxes, scores, labels, class_iou_thresholds=own))


@cache
def hard_case(kind, iou_threshold):
    boxes, scores = made_boxes.hard(kind, 2500)
    return boxes, scores, reference.nms(boxes, scores, iou_threshold=iou_threshold)


@pytest.mark.parametrize("iou_threshold", [0.0, 0.5])
@pytest.mark.parametrize("kind", made_boxes.HARD)
def test_hard_arrangements(device, kind, iou_threshold):
    boxes, scores, expected = hard_case(kind, iou_threshold)
    assert_array_equal(detpost.nms(boxes, scores, iou_threshold, device=device), expected)
    capped = detpost.nms(boxes, scores, iou_threshold, max_detections=1500, device=device)
    assert_array_equal(capped, expected[:1500])


@cache
def oriented_case(box_format, count):
    boxes, scores = crowd(count, seed=3)
    boxes = made_boxes.rotated(boxes)
    boxes = made_boxes.quads(boxes) if box_format == "quad" else boxes
    return boxes, scores, reference.nms(boxes, scores, iou_threshold=0.4)


@pytest.mark.parametrize("count", [0, 33, 600, 1100])
@pytest.mark.parametrize("box_format", ["rotated", "quad"])
def test_oriented_boxes(device, box_format, count):
    boxes, scores, expected = oriented_case(box_format, count)
    assert_array_equal(
        detpost.nms(boxes, scores, 0.4, box_format=box_format, device=device), expected
    )


@pytest.mark.parametrize(
    ("angle", "factor"),
    [("ccw_degrees", -1), ("cw_radians", np.pi / 180), ("ccw_radians", -np.pi / 180)],
)
def test_angle_conventions_give_clockwise_degrees(device, angle, factor):
    boxes, scores, expected = oriented_case("rotated", 600)
    given = (boxes * [1, 1, 1, 1, factor]).astype(F)
    detections = detpost.suppress(
        given, scores, iou_threshold=0.4, box_format="rotated", angle=angle, device=device
    )
    assert_array_equal(detections.source_index, expected)
    np.testing.assert_allclose(detections.boxes, boxes[expected], rtol=1e-6)


@pytest.mark.parametrize("dtype", [F, np.float64])
def test_the_threshold_itself(device, dtype):
    boxes, scores = np.array([[0, 0, 10, 1], [0, 0, 7, 1]], dtype), F([0.7, 0.1])
    assert detpost.nms(boxes, scores, 0.7, device=device).tolist() == [0, 1]
    assert detpost.nms(boxes, scores, 0.7, inclusive=True, device=device).tolist() == [0]
    below = float(np.nextafter(dtype(0.7), dtype(0)))
    assert detpost.nms(boxes, scores, below, device=device).tolist() == [0]
    assert detpost.nms(boxes, scores, score_threshold=0.7, device=device).tolist() == [0]


@pytest.mark.parametrize("iou_threshold", [0.2, 0.5, 0.8])
def test_small_whole_numbers_meet_thresholds_exactly(device, iou_threshold):
    rng = np.random.default_rng(5)
    starts = rng.integers(0, 40, (1300, 2))
    boxes, scores = (
        F(np.hstack([starts, starts + rng.integers(-1, 6, (1300, 2))])),
        rng.random(1300, F),
    )
    for options in ({}, {"inclusive": True}, {"inclusive": True, "pixel_offset": True}):
        expected = reference.nms(boxes, scores, iou_threshold=iou_threshold, **options)
        assert_array_equal(
            detpost.nms(boxes, scores, iou_threshold, device=device, **options), expected
        )


def test_special_scores_and_boxes(device):
    boxes = F([[10 * i, 0, 10 * i + 5, 5] for i in range(8)])
    scores = F([-0.0, np.nan, 0.0, np.inf, -np.inf, 1e-45, 9, 8])
    boxes[6, 2], boxes[7] = np.inf, [0, 0, 0, 5]
    assert detpost.nms(boxes, scores, device=device).tolist() == [3, 7, 5, 0, 2, 4]
    assert detpost.nms(boxes, scores, pre_nms_top_n=3, device=device).tolist() == [3, 7]


def test_any_int64_is_a_label(device):
    labels = np.array([2**63 - 1, -(2**63), 0, 2**32, 2**63 - 1, 2**32 + 1])
    boxes = F([[0, 0, 5, 5]] * 6)
    assert (
        detpost.suppress(boxes, labels=labels, device=device).labels.tolist()
        == labels[[0, 1, 2, 3, 5]].tolist()
    )


def test_float64_boxes_keep_their_precision(device):
    boxes, scores, _, _ = case(1500, dtype=np.float64)
    boxes = boxes / 100 + [5e5, 4e6, 5e5, 4e6]
    detections = detpost.suppress(boxes, scores, device=device)
    assert_array_equal(detections.boxes, boxes[reference.nms(boxes, scores)], strict=True)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.float16),
        lambda a: a.astype(np.int16),
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: np.frombuffer(b"\0" + a.tobytes(), F, offset=1).reshape(a.shape),
        lambda a: a.astype(int).tolist(),
    ],
)
def test_any_type_or_layout(device, change):
    boxes, scores = crowd(200)
    boxes, scores = boxes.round(), (scores * 50).round()
    assert_array_equal(
        detpost.nms(change(boxes), change(scores), device=device), reference.nms(boxes, scores)
    )


def test_box_formats(device):
    boxes, scores = crowd(200)
    boxes = boxes.round()
    sizes, expected = boxes[:, 2:] - boxes[:, :2], boxes[reference.nms(boxes, scores)]
    for name, start in (("xywh", boxes[:, :2]), ("cxcywh", boxes[:, :2] + sizes / 2)):
        detections = detpost.suppress(
            np.hstack([start, sizes]), scores, box_format=name, device=device
        )
        assert_array_equal(detections.boxes, expected)


def test_score_and_label_columns(device):
    boxes, scores, labels, expected = case(300, True)
    table = np.column_stack([boxes, scores, F(labels)])
    assert_array_equal(detpost.nms(table, box_format="xyxy", device=device), expected)


@pytest.mark.parametrize("rows", [0, 40, 700])
@pytest.mark.parametrize("multi_label", [True, False])
def test_batches_with_an_axis_of_classes(device, rows, multi_label):
    boxes = np.stack([crowd(rows, seed)[0] for seed in range(3)])
    scores = np.random.default_rng(0).random((3, rows, 5), F).round(2)
    tables = [s if multi_label else reference.best_only(s, s) for s in scores]
    detections = detpost.suppress(
        boxes, scores, score_threshold=0.4, multi_label=multi_label, device=device
    )
    reference.assert_matches(
        detections, [reference.detect(b, s, 0.4) for b, s in zip(boxes, tables, strict=True)], 0
    )


@pytest.mark.parametrize("images", [2, 7, 1100])
@pytest.mark.parametrize("cap", [None, 3])
def test_image_index_in_any_order(device, images, cap):
    boxes, scores, labels, _ = case(2600, True)
    index = np.random.default_rng(2).integers(images, size=2600) * 2  # odd images are empty
    detections = detpost.suppress(
        boxes, scores, labels=labels, image_index=index, max_detections=cap, device=device
    )
    groups = [np.flatnonzero(index == image) for image in np.unique(index)]
    rows = np.concatenate(
        [g[reference.nms(boxes[g], scores[g], labels[g], max_detections=cap)] for g in groups]
    )
    assert_array_equal(detections.source_index, rows)
    assert_array_equal(detections.image_index, index[rows])
    assert_array_equal(detections.labels, labels[rows])


def test_padded(device):
    boxes, scores = (
        np.stack(parts) for parts in zip(*(crowd(90, s) for s in range(3)), strict=True)
    )
    scores[1], scores[2, 5:] = np.nan, np.nan
    flat = detpost.suppress(boxes, scores, max_detections=20, device=device)
    padded = detpost.suppress(boxes, scores, max_detections=20, padded=True, device=device)
    assert_array_equal(padded.counts, np.bincount(flat.image_index, minlength=3))
    real = np.arange(20) < padded.counts[:, None]
    for name, filler in (("boxes", 0), ("scores", 0), ("labels", -1), ("source_index", -1)):
        assert_array_equal(getattr(padded, name)[real], getattr(flat, name))
        assert (getattr(padded, name)[~real] == filler).all()


def test_a_second_stage_keeps_source_index_and_extras(device):
    boxes, scores, labels, _ = case(300, True)
    first = detpost.suppress(boxes, scores, labels=labels, iou_threshold=0.8)
    first.row_extras["twice"] = first.source_index * 2
    second = detpost.Pipeline([{"nms": {"iou_threshold": 0.3}}])(first, device=device)
    rows = reference.nms(first.boxes, first.scores, first.labels, iou_threshold=0.3)
    assert_array_equal(second.source_index, first.source_index[rows])
    assert_array_equal(second.row_extras["twice"], second.source_index * 2)


BOXES, SCORES = crowd(6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"boxes": np.ones((6, 5))},
            "box_format to rotated.*x1, y1, x2, y2, score, set box_format to xyxy",
        ),
        ({"boxes": BOXES.T, "scores": SCORES}, "transpose"),
        ({"boxes": BOXES, "scores": SCORES[:5]}, r"scores must have shape \(6,\).*got \(5,\)"),
        ({"boxes": BOXES, "labels": SCORES}, "whole numbers"),
        ({"boxes": BOXES, "labels": np.array(list("abcdef"))}, "real numbers"),
        ({"boxes": BOXES.astype(complex)}, "real numbers"),
        ({"boxes": BOXES, "image_index": np.arange(6) - 1}, "count the images from 0"),
        ({"boxes": BOXES, "iou_treshold": 0.5}, "Did you mean 'iou_threshold'"),
        ({"boxes": BOXES, "iou_threshold": 50}, "at most 1"),
        ({"boxes": BOXES, "iou_threshold": np.nan}, "must be a number"),
        ({"boxes": BOXES, "padded": True}, "needs max_detections"),
        ({"boxes": BOXES, "device": "gpu"}, "auto, cpu, cuda"),
        ({"boxes": BOXES, "device": "cuda:99"}, "cannot run on cuda:99"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(detpost.DetpostError, match=message):
        detpost.suppress(**arguments)
