"""soft_nms and matrix_nms."""

from functools import cache

import made_boxes
import numpy as np
import pytest
import rescore_reference as reference
from devices import torch_for
from made_results import assert_same_bytes
from numpy.testing import assert_allclose, assert_array_equal
from rescore_reference import FORMATS, crowd, spoil

import detpost

each_stage = pytest.mark.parametrize("stage", ["soft_nms", "matrix_nms"])
each_method = pytest.mark.parametrize("method", ["gaussian", "linear"])


@cache
def case(stage, method, count, box_format="xyxy", dtype="float32", spoiled=False, **options):
    boxes, scores, labels = crowd(count, count, box_format, dtype)
    if spoiled:
        boxes, scores = spoil(boxes, scores, count)
    return (
        boxes,
        scores,
        labels,
        getattr(reference, stage)(boxes, scores, labels, method, **options),
    )


def check(device, stage, method, count, box_format="xyxy", *kind, cap=None, **options):
    boxes, scores, labels, (rows, new) = case(stage, method, count, box_format, *kind, **options)
    options |= {"method": method, "box_format": box_format, "max_detections": cap}
    detections = getattr(detpost, stage)(boxes, scores, labels=labels, device=device, **options)
    assert detections.source_index.tolist() == rows[:cap]
    assert_array_equal(detections.scores, new[:cap])
    assert_array_equal(detections.boxes, boxes[rows[:cap]], strict=True)
    assert_array_equal(detections.labels, labels[rows[:cap]])


def test_a_lowered_box_falls_behind(device):
    boxes = np.array([[0, 0, 10, 10], [1, 1, 11, 11], [50, 50, 60, 60]])
    detections = detpost.soft_nms(
        boxes, [0.9, 0.8, 0.5], method="gaussian", sigma=0.5, device=device
    )
    assert detections.source_index.tolist() == [0, 2, 1]
    assert_allclose(detections.scores, [0.9, 0.5, 0.3167086], rtol=2e-7)


@each_stage
@each_method
@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 127, 129, 513])
def test_sizes_agree_with_the_definition(device, stage, method, count):
    check(device, stage, method, count)


@each_stage
@each_method
@pytest.mark.parametrize("box_format", FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_geometry_with_bad_values(device, stage, method, box_format, dtype):
    check(device, stage, method, 90, box_format, dtype, True, score_threshold=None)
    check(device, stage, method, 91, box_format, dtype, True, score_threshold=0.2, cap=25)


@each_stage
@pytest.mark.parametrize(
    "options", [{"overlap": "ios"}, {"overlap": "diou"}, {"pixel_offset": True}]
)
def test_other_measures(device, stage, options):
    check(device, stage, "linear", 100, **options)
    check(device, stage, "gaussian", 100, **options)


def beside_a_pile(boxes, scores, labels, images):
    """With a last image whose pile makes the GPU search a tree, for all images."""
    pile = np.tile([0, 0, 9, 9], (1100, 1)), np.ones(1100), np.zeros(1100), np.full(1100, 9)
    arrays = {"boxes": boxes, "scores": scores, "labels": labels, "image_index": images}
    pairs = zip(arrays.items(), pile, strict=True)
    return {name: np.concatenate([own, more.astype(own.dtype)]) for (name, own), more in pairs}


@pytest.mark.parametrize("kind", [*made_boxes.HARD, 30, 0.01, 1e-5])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("pixel_offset", [False, True])
def test_matrix_nms_passes_over_no_pair_that_matters(device, kind, dtype, pixel_offset):
    """A number is the spread of one pile, whose overlaps may differ by rounding alone."""
    random = np.random.default_rng(0)
    if isinstance(kind, str):
        boxes, scores = made_boxes.hard(kind, 600)
    else:
        boxes, scores = random.normal([9, 9, 90, 70], kind, (600, 4)), random.random(600, "f")
    boxes, labels = boxes.astype(dtype), random.integers(9, size=600) // 8
    options = {"method": "linear", "score_threshold": None, "pixel_offset": pixel_offset}
    rows, new = reference.matrix_nms(boxes, scores, labels, **options)
    alone = {"boxes": boxes, "scores": scores, "labels": labels}
    for arrays in (alone, beside_a_pile(**alone, images=np.zeros(600, int))):
        detections = detpost.matrix_nms(**arrays, device=device, **options).images(0, 1)
        assert detections.source_index.tolist() == rows
        assert_array_equal(detections.scores, new)


@pytest.mark.parametrize("corner", [0, -64, 1000, 1e-42, 1e300])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("overlap", ["iou", "diou"])
def test_matrix_nms_keeps_the_piles_of_images_and_classes_apart(device, corner, padded, overlap):
    """Piles lie across zero and powers of two, or beyond what float32 tells apart."""
    random = np.random.default_rng(0)
    boxes = corner + random.normal([0, 0, 9, 7], 1, (500, 4)) * (abs(corner) / 50 or 1)
    scores, labels = random.random(500, "f"), random.integers(3, size=500)
    images = random.choice(4, 500, p=[0.6, 0, 0.01, 0.39])
    options = {"method": "gaussian", "score_threshold": None, "overlap": overlap}
    arrays = beside_a_pile(boxes, scores, labels, images)
    found = detpost.matrix_nms(
        **arrays, **options, max_detections=500, padded=padded, device=device
    )
    for image in (0, 2, 3):
        own = np.flatnonzero(images == image)
        rows, new = reference.matrix_nms(boxes[own], scores[own], labels[own], **options)
        at = (image, slice(found.counts[image])) if padded else found.image_index == image
        assert_array_equal(found.source_index[at], own[rows])
        assert_array_equal(found.scores[at], new)


@pytest.mark.parametrize("count", [511, 513])
def test_a_cap_cuts_the_uncapped_result(device, count):
    check(device, "soft_nms", "linear", count, cap=40)
    check(device, "soft_nms", "linear", count, cap=0)


@pytest.mark.parametrize("copies", [107, 108, 109, 433, 2000])
def test_a_capped_turn_may_go_to_the_last_row(device, copies):
    boxes = np.float32([[0, 0, 9, 9]] * copies + [[20, 0, 29, 9]])
    detections = detpost.soft_nms(boxes, [1] * copies + [0.5], max_detections=2, device=device)
    assert detections.source_index.tolist() == [0, copies]


def test_the_thresholds_themselves(device):
    boxes, scores = np.float32([[0, 0, 10, 10], [0, 0, 10, 7]]), [1, 0.5]
    options = {"method": "linear", "iou_threshold": 0.7, "device": device}
    assert detpost.soft_nms(boxes, scores, **options).scores.tolist() == [1, 0.5]
    lowered = float(np.float32(0.5) * (1 - np.float32(0.7)))
    options |= {"inclusive": True, "score_threshold": lowered}
    assert detpost.soft_nms(boxes, scores, **options).scores.tolist() == [1, lowered]
    options["score_threshold"] = lowered * 1.000001
    assert len(detpost.soft_nms(boxes, scores, **options)) == 1


@each_stage
def test_equal_decayed_scores_go_by_position_in_the_input(device, stage):
    boxes = np.float32([[50, 0, 60, 10], [0, 0, 10, 5], [0, 0, 10, 10]])
    detections = getattr(detpost, stage)(boxes, [0.25, 0.5, 1], method="linear", device=device)
    assert (detections.source_index.tolist(), detections.scores.tolist()) == (
        [2, 0, 1],
        [1, 0.25, 0.25],
    )


@each_stage
@pytest.mark.parametrize("multi_label", [True, False])
def test_batches_flat_rows_and_padding_agree(device, stage, multi_label):
    boxes = np.stack([crowd(40, seed)[0] for seed in range(3)])
    scores = np.random.default_rng(0).integers(0, 9, (3, 40, 3)).astype(np.float16) / 8
    scores[1] = 0
    options = {"pre_nms_top_n": 70, "max_detections": 30, "multi_label": multi_label}

    def run(*arrays, **more):
        return getattr(detpost, stage)(*arrays, device=device, **options, **more)

    batch, padded = run(boxes, scores), run(boxes, scores, padded=True)
    assert padded.counts.tolist() == [30, 0, 30]
    for name in ("boxes", "scores", "labels", "source_index"):
        assert_array_equal(getattr(padded, name)[padded.labels >= 0], getattr(batch, name))
    for image in range(3):
        one, rows = run(boxes[image], scores[image]), batch.image_index == image
        assert_array_equal(one.scores, batch.scores[rows])
        assert_array_equal(one.labels, batch.labels[rows])
    mixed = [array.swapaxes(0, 1).reshape(120, -1) for array in (boxes, scores)]
    flat = run(*mixed, image_index=np.arange(120) % 3)
    assert_array_equal(flat.scores, batch.scores)
    assert_array_equal(flat.source_index, batch.source_index * 3 + batch.image_index)
    assert_array_equal(run(*mixed, image_index=np.arange(120) % 3, padded=True)[1], padded.scores)


@each_stage
def test_a_class_axis_is_a_row_for_each_class(device, stage):
    boxes, scores = crowd(30)[0], np.random.default_rng(1).random((30, 2), np.float32)
    call, labels = getattr(detpost, stage), np.arange(60) % 2
    for agnostic in (False, True):
        options = {"class_agnostic": agnostic, "device": device}
        detections = call(boxes, scores, **options)
        rows = call(boxes.repeat(2, 0), scores.ravel(), labels=labels, **options)
        assert_array_equal(detections.source_index * 2 + detections.labels, rows.source_index)
        assert_array_equal(detections.scores, rows.scores)
    assert_array_equal(rows.scores, call(boxes.repeat(2, 0), scores.ravel()).scores)


@each_stage
@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_an_empty_batch(device, stage, shape):
    arrays, call = (np.zeros((*shape, 4)), np.zeros(shape)), getattr(detpost, stage)
    assert call(*arrays, device=device).image_count == shape[0]
    detections = call(*arrays, device=device, padded=True, max_detections=3)
    assert detections.labels.tolist() == [[-1] * 3] * shape[0]


@each_stage
def test_as_a_stage_after_another_and_on_a_table(stage):
    boxes, scores, labels = crowd(50, classes=1)
    expected = getattr(detpost, stage)(boxes, scores)
    arrays = {"boxes": boxes, "scores": scores, "track": np.arange(50) + 7}
    detections = detpost.Pipeline([{"filter": {}}, stage])(arrays)
    assert_array_equal(detections.scores, expected.scores)
    assert_array_equal(detections.row_extras["track"], detections.source_index + 7)
    assert_array_equal(detpost.Pipeline.from_yaml(stage)(arrays).scores, expected.scores)
    table = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores, labels])
    detections = getattr(detpost, stage)(table.astype(np.float32), box_format="xywh")
    assert_same_bytes(detections, expected)


@each_stage
def test_errors_name_the_stage(stage):
    with pytest.raises(detpost.InputError, match=f"^{stage}: scores must have shape"):
        getattr(detpost, stage)(np.zeros((3, 4)), np.zeros(2))
    with pytest.raises(detpost.ConfigError, match=f"^{stage}: sigma must be"):
        getattr(detpost, stage)(np.zeros((3, 4)), sigma=0)


@each_stage
def test_tensors_stay_tensors(stage, place):
    torch = torch_for(place)
    boxes, scores, _ = crowd(70)
    call, tensors = (
        getattr(detpost, stage),
        [torch.tensor(a, device=place) for a in (boxes, scores)],
    )
    assert call(*tensors).scores.device.type == place
    assert_same_bytes(call(*tensors), call(boxes, scores))
    padded = call(*tensors, padded=True, max_detections=9)
    if place == "cuda":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            padded = call(*tensors, padded=True, max_detections=9)
        graph.replay()
    assert padded.scores[0].tolist() == call(boxes, scores).scores[:9].tolist()


@each_stage
@each_method
@pytest.mark.parametrize("box_format", FORMATS)
def test_the_gpu_gives_the_bytes_of_the_cpu(gpu, stage, method, box_format):
    boxes, scores, labels = crowd(3000, 5, box_format)
    options = {"labels": labels, "image_index": np.arange(3000) % 2, "box_format": box_format}
    call, arrays = getattr(detpost, stage), spoil(boxes, scores)
    results = [call(*arrays, method=method, device=where, **options) for where in (gpu, "cpu")]
    assert_same_bytes(*results)


@each_stage
def test_too_many_pairs_to_list_on_the_gpu(gpu, stage):
    boxes = np.float32([0, 0, 50, 50]) + np.random.default_rng(0).random((6000, 4), np.float32)
    call = getattr(detpost, stage)
    assert_same_bytes(call(boxes, device=gpu), call(boxes, device="cpu"))


@each_method
def test_agrees_with_opencv(method):
    dnn = pytest.importorskip("cv2").dnn
    boxes, scores = crowd(200)[0], np.random.default_rng(0).random(200, np.float32)
    rectangles = np.int32(np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]))
    code = getattr(dnn, f"SOFT_NMSMETHOD_SOFTNMS_{method.upper()}")
    new, rows = dnn.softNMSBoxes(rectangles, scores, 0.001, 0.31, 0, 0.5, code)
    detections = detpost.soft_nms(boxes, scores, method=method, iou_threshold=0.31)
    assert_array_equal(detections.source_index, rows)
    assert_allclose(detections.scores, new, rtol=1e-5)  # it takes IoU as 1 - (1 - IoU)
