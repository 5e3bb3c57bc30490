from functools import cache

import numpy as np
import pytest
import rescore_reference as reference
from commandline import invoke
from devices import torch_for
from made_results import assert_same_bytes
from numpy.testing import assert_allclose
from rescore_reference import FORMATS, corners, crowd, spoil

import detpost

WEIGHTS = (2, 1, 0.5)


@cache
def case(count, box_format="xyxy", dtype="float32", scoring="avg"):
    boxes, scores, labels = crowd(count, count, box_format, dtype)
    if box_format == "xyxy":  # off the grid, where a mean could land on the threshold
        boxes += np.random.default_rng(0).random(boxes.shape).astype(dtype)
    models = np.arange(count) * 3 // max(count, 1)
    lists = [[array[models == at] for at in range(3)] for array in (boxes, scores, labels)]
    return lists, models, reference.fuse(boxes, scores, labels, models, WEIGHTS, scoring)


def check(device, count, box_format="xyxy", dtype="float32", scoring="avg"):
    (boxes, scores, labels), models, (rows, fused, new) = case(count, box_format, dtype, scoring)
    options = {"weights": WEIGHTS, "box_format": box_format, "scoring": scoring, "device": device}
    found = detpost.fuse(boxes, scores, labels=labels, **options)
    starts = np.searchsorted(models, found.row_extras["input_index"])
    assert (starts + found.source_index).tolist() == rows
    assert found.boxes.dtype == dtype
    # The reference sums boxes, and the kernel their offsets from the best one.
    assert_allclose(found.boxes, fused, rtol=2e-7, atol=1e-9)
    assert_allclose(found.scores, new, rtol=2e-7)


def result(ids, score=0.5, **fields):
    count = len(ids)
    arrays = {"boxes": np.tile(np.float32([0, 0, 9, 9]), (count, 1)), "image_ids": np.array(ids)}
    arrays |= {"scores": np.full(count, score), "image_index": np.arange(count)}
    return detpost.Detections.from_arrays(arrays).replace(**fields)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 65, 700])
def test_sizes_agree_with_the_definition(device, count):
    check(device, count)


@pytest.mark.parametrize("box_format", FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_geometry(device, box_format, dtype):
    check(device, 120, box_format, dtype)


@pytest.mark.parametrize("scoring", ["max", "box_and_model_avg", "absent_model_aware_avg"])
def test_scorings(device, scoring):
    check(device, 100, scoring=scoring)


def test_thresholds_overflow_and_cap(device):
    def scores(**options):
        boxes = np.float32([[0, 0, 10, 10], [0, 0, 10, 7]])
        return detpost.fuse([boxes], [[1, 0.5]], device=device, **options).scores.tolist()

    assert scores(iou_threshold=0.7) == [1, 0.5]
    assert scores(iou_threshold=0.7, max_detections=1) == [1]
    assert scores(iou_threshold=0.7, inclusive=True) == [0.75]
    assert scores(allow_overflow=True) == [1.5]
    assert scores(score_threshold=0.5, weights=[0.5]) == [0.75]
    assert scores(score_threshold=0.51, weights=[4]) == [1]


def test_a_tie_goes_to_the_earlier_cluster(device):
    boxes = np.float32([[4, 0, 14, 10], [0, 0, 10, 10], [2, 0, 12, 10]])
    found = detpost.fuse([boxes], device=device)
    assert found.boxes.tolist() == [[3, 0, 13, 10], [0, 0, 10, 10]]


def test_a_fused_box_is_found_where_it_has_moved(device):
    left = np.log(np.arange(1, 300)) * 4.5
    boxes = np.float32([0, 0, 10, 10]) + left[:, None] * [1, 0, 1, 0]
    found = detpost.fuse([boxes], iou_threshold=0.35, device=device)
    assert_allclose(found.boxes, [boxes.mean(0)])


def test_other_ways_to_write_one_box(device):
    same = np.array([[5, 5, 8, 2, 179], [5, 5, 8, 2, -179], [5, 5, 2, 8, 90], [5, 5, 2, 8, 3690]])
    found = detpost.fuse([same], box_format="rotated", device=device)
    assert found.boxes.tolist() == [[5, 5, 8, 2, 180]]
    points = corners(same[0]).reshape(4, 2)
    quads = np.stack([points, points[::-1], np.roll(points, 1, 0)]).reshape(3, 8)
    assert detpost.fuse([quads], device=device).boxes.tolist() == [quads[0].tolist()]


@pytest.mark.parametrize("box_format", FORMATS)
def test_bad_values_leave_finite_boxes_and_the_same_bytes(device, box_format):
    boxes, scores, labels = crowd(1200, 3, box_format)
    lists = [a.reshape(2, 3, 200, *a.shape[1:]) for a in (*spoil(boxes, scores), labels)]
    options = {"labels": lists[2], "box_format": box_format, "iou_threshold": 0.3}
    found = detpost.fuse(*lists[:2], device=device, **options)
    assert np.isfinite(found.boxes).all()
    assert_same_bytes(found, detpost.fuse(*lists[:2], device="cpu", **options))
    alone = detpost.fuse(lists[0][:, 2], lists[1][:, 2], **options | {"labels": lists[2][:, 2]})
    assert found.images(2, 3).boxes.tolist() == alone.boxes.tolist()


@pytest.mark.parametrize(("box_format", "spoiled"), [("xyxy", 0), ("xyxy", 1), ("rotated", 0)])
def test_thousands_of_clusters_on_the_gpu(gpu, box_format, spoiled):
    boxes, scores, labels = crowd(8000, 1, box_format, classes=3)
    boxes, scores = spoil(boxes, scores) if spoiled else (boxes, scores)
    options = {"labels": [labels], "box_format": box_format}
    found = detpost.fuse([boxes], [scores], device=gpu, **options)
    assert len(found) > 3000
    assert_same_bytes(found, detpost.fuse([boxes], [scores], device="cpu", **options))


@pytest.mark.parametrize("iou_threshold", [0.1, 0.55])
@pytest.mark.parametrize("side", [500, 1500, 5000])
def test_fused_boxes_that_move_into_another_part_of_a_large_image(gpu, side, iou_threshold):
    rng = np.random.default_rng(side)
    corner = rng.random((2, 12_000, 2), np.float32) * side
    boxes = np.dstack([corner, corner + 10 + rng.random(corner.shape, np.float32) * 30])
    model = detpost.suppress(boxes, rng.random((2, 12_000)), iou_threshold=None)
    ours, expected = (
        detpost.fuse([model], iou_threshold=iou_threshold, device=device) for device in (gpu, "cpu")
    )
    assert_same_bytes(ours, expected)


def test_images_are_matched_by_id():
    found = detpost.fuse([result([7, 3]), result([5, 7], 1)])
    assert (found.image_ids.tolist(), found.scores.tolist()) == ([7, 3, 5], [0.75, 0.25, 0.5])
    assert detpost.fuse([result([7]), result([])]).scores.tolist() == [0.25]


def test_the_files_of_a_folder_are_one_model():
    files = [result(["a"]), result(["b"]), result(["a"], 1), result(["b"], 1)]
    assert detpost.fuse(files, weights=[3, 1]).scores.tolist() == [0.625, 0.625]
    with pytest.warns(detpost.DetpostWarning, match="share no image id"):
        assert detpost.fuse(files[:2]).scores.tolist() == [0.5, 0.5]
    with pytest.raises(detpost.ConfigError, match="3 weights for 2 models"):
        detpost.fuse(files, weights=[1, 1, 1])


def test_mistakes():
    sized = [result([1], image_shape=np.float32([[side, side]])) for side in (416, 640)]
    with pytest.raises(detpost.InputError, match="image 1 at different sizes"):
        detpost.fuse(sized)
    with pytest.raises(detpost.InputError, match="a list with an entry for each model"):
        detpost.fuse(np.zeros((3, 4)))
    with pytest.raises(detpost.InputError, match="scores has 2 entries for 1 models"):
        detpost.fuse([np.zeros((2, 4))], np.zeros(2))
    with pytest.raises(detpost.ConfigError, match="at most 64 models"):
        detpost.fuse([result([1])] * 65, scoring="box_and_model_avg")


def test_the_command_fuses_files_without_ids_by_position(tmp_path):
    (boxes, scores, labels), *_ = case(65)
    paths = [tmp_path / f"{name}.npz" for name in "abc"]
    for at, path in enumerate(paths):
        np.savez(path, boxes=boxes[at], scores=scores[at], labels=labels[at])
    out = tmp_path / "out.npz"
    done = invoke("run", "--config", "fuse", *paths, "--set=fuse.weights=[2, 1, 0.5]", "-o", out)
    assert "matched by position" in done.stderr
    expected = detpost.fuse(boxes, scores, labels=labels, weights=WEIGHTS)
    assert_same_bytes(detpost.load(out), expected.replace(image_ids=np.array(["a"])))


def test_tensors_stay_tensors(place):
    torch = torch_for(place)
    arrays = [array.reshape(2, 2, 30, *array.shape[1:]) for array in crowd(120)[:2]]
    found = detpost.fuse(*[torch.tensor(a, device=place) for a in arrays], score_threshold=0.2)
    assert found.boxes.device.type == place
    assert_same_bytes(found, detpost.fuse(*arrays, score_threshold=0.2))


@pytest.mark.parametrize("scoring", ["avg", "max", "box_and_model_avg", "absent_model_aware_avg"])
def test_agrees_with_ensemble_boxes(scoring):
    peer = pytest.importorskip("ensemble_boxes.ensemble_boxes_wbf").weighted_boxes_fusion
    (boxes, scores, labels), *_ = case(100)
    boxes, labels = [each / 512 + 0.5 for each in boxes], [each // 2**40 for each in labels]
    scores = [np.random.default_rng(at).random(len(each)) for at, each in enumerate(scores)]
    expected = peer(boxes, scores, labels, WEIGHTS, conf_type=scoring)
    found = detpost.fuse(boxes, scores, labels=labels, weights=WEIGHTS, scoring=scoring)
    for own, other in zip((found.boxes, found.scores, found.labels), expected, strict=True):
        assert_allclose(own, other, atol=1e-6)  # it sums in float32
