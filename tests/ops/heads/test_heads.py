"""yolo, retinanet, fcos, box_head and detr against their definitions."""

import made_boxes
import made_heads
import numpy as np
import pytest
import reference
from made_results import assert_same_bytes
from reference import activate, as_table, assert_matches, best_only, corners, detect

import detpost
from detpost.ops.heads.proposals import Proposals
from detpost.ops.heads.retinanet import Retinanet

F = np.float32


def yolo_rows(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    boxes = made_boxes.rotated(made_boxes.crowd(rows)[0])
    return boxes, rng.random((rows, 1), F), (rng.random((rows, classes), F) ** 6).round(2)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("classes", [1, 3, 80])
@pytest.mark.parametrize("variant", ["v5", "v8", "obb"])
def test_yolo_exports(device, variant, classes, multi_label):
    boxes, objectness, raw = yolo_rows(150, classes)
    scores = raw * objectness if variant == "v5" else raw
    if variant == "v5":
        pred = np.hstack([boxes[:, :4], objectness, raw])
    else:
        pred = np.hstack(
            [boxes[:, :4], raw, *[np.radians(boxes[:, 4:])] * (variant == "obb")]
        ).T.copy()
    decoded = boxes if variant == "obb" else corners(boxes[:, :2], boxes[:, 2:4])
    table = scores if multi_label else best_only(scores, raw)
    expected = detect(decoded, table, 0.25, iou_threshold=0.45, max_detections=300)
    assert_matches(
        detpost.yolo(pred, variant=variant, multi_label=multi_label, device=device), [expected]
    )


@pytest.mark.parametrize(("size", "activation"), [((64, 64), "none"), ((32, 96), "sigmoid")])
def test_yolox_grids(device, size, activation):
    cells = [
        (x, y, s) for s in (8, 16, 32) for y in range(size[0] // s) for x in range(size[1] // s)
    ]
    cells = F(cells)
    pred = np.random.default_rng(0).normal(0.5, 0.5, (len(cells), 9)).astype(F)
    boxes = corners(
        (pred[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(pred[:, 2:4]) * cells[:, 2:]
    )
    scores = activate(pred[:, 4:5], activation) * activate(pred[:, 5:], activation)
    options = {"input_hw": size} if size[0] != size[1] else {}
    found = detpost.yolo(
        pred, variant="yolox", multi_label=True, activation=activation, device=device, **options
    )
    assert_matches(found, [detect(boxes, scores, 0.25, iou_threshold=0.45, max_detections=300)])


def test_yolo_mask_channels_are_not_classes(device):
    boxes, _, raw = yolo_rows(50, 3)
    pred = np.hstack([boxes[:, :4], raw])
    found = detpost.yolo(
        np.hstack([pred, np.ones((50, 32), F)]).T, variant="v8", class_count=3, device=device
    )
    assert_same_bytes(found, detpost.yolo(pred, variant="v8", channels_first=False))


def test_yolo_mistakes_are_named():
    with pytest.raises(detpost.ConfigError, match="variant is required"):
        detpost.yolo(np.zeros((1, 9, 9)))
    with pytest.raises(detpost.InputError, match="Set input_hw"):
        detpost.yolo(np.zeros((1, 63, 9)), variant="yolox")


@pytest.mark.parametrize(("top_n", "cap"), [(100, 300), (1000, 40), (None, None), (0, 5)])
def test_retinanet(device, top_n, cap):
    scores, deltas, anchors, shape = made_heads.pyramid([(9, 10), (5, 5), (3, 3)], classes=7)
    joined, sizes = (
        np.concatenate([a.reshape(-1, 4) for a in anchors]),
        [a.size // 4 for a in anchors],
    )
    expected = []
    for i in range(2):
        raw, moves = (np.concatenate([as_table(a[i], 3) for a in x]) for x in (scores, deltas))
        boxes = reference.fit(reference.decode(joined, moves), shape[i])
        expected.append(
            detect(boxes, activate(raw, "sigmoid"), 0.05, top_n, sizes, max_detections=cap)
        )
    found = detpost.retinanet(
        scores, deltas, anchors, shape, pre_nms_top_n=top_n, max_detections=cap, device=device
    )
    assert_matches(found, expected)


def test_fcos(device):
    rng, grids = np.random.default_rng(0), [(8, 10), (4, 5)]
    arrays = [
        [F(rng.normal(m, s, (1, k, *g))) for g in grids]
        for k, m, s in ((6, -2, 2), (4, 2, 0.5), (1, 0, 1))
    ]
    raw, distances, centerness = (np.concatenate([as_table(a[0], 1) for a in x]) for x in arrays)
    cells = F(
        [(x, y, 8 << i) for i, (h, w) in enumerate(grids) for y in range(h) for x in range(w)]
    )
    boxes = (np.tile(cells[:, :2], 2) + distances * F([-1, -1, 1, 1])) * cells[:, 2:]
    scores = np.sqrt(activate(raw, "sigmoid") * activate(centerness, "sigmoid"))
    expected = detect(
        reference.fit(boxes, (60, 80)),
        scores,
        0.2,
        70,
        [80, 20],
        iou_threshold=0.6,
        max_detections=100,
    )
    found = detpost.fcos(
        *arrays,
        None,
        (60, 80),
        anchor_sizes=[8, 16],
        strides=[8, 16],
        pre_nms_top_n=70,
        device=device,
    )
    assert_matches(found, [expected])


@pytest.mark.parametrize("background", ["first", "last"])
def test_box_head(device, background):
    rng = np.random.default_rng(0)
    proposals = np.stack([made_boxes.crowd(80, seed)[0] for seed in range(2)])
    logits, deltas = F(rng.normal(0, 2, (2, 80, 6))), F(rng.normal(0, 1, (2, 80, 6, 4)))
    shape, expected = F([[90, 120], [110, 100]]), []
    for i in range(2):
        scores = activate(logits[i], "softmax")
        scores[:, 0 if background == "first" else -1] = np.nan
        boxes = reference.decode(proposals[i][:, None], deltas[i], (0.1, 0.1, 0.2, 0.2))
        expected.append(
            detect(reference.fit(boxes, shape[i], 0.01), scores, 0.05, max_detections=100)
        )
    deltas = deltas if background == "first" else deltas[:, :, :-1]
    options = {"background": background, "device": device}
    found = detpost.box_head(logits, deltas, proposals, shape, **options)
    assert_matches(found, expected)

    mixed = [a.swapaxes(0, 1).reshape(160, -1) for a in (logits, deltas, proposals)]
    flat = detpost.box_head(*mixed, shape, image_index=np.arange(160) % 2, **options)
    assert_same_bytes(flat, found.replace(source_index=found.source_index * 2 + found.image_index))


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_detr(device, activation):
    rng = np.random.default_rng(0)
    logits, boxes = F(rng.normal(-3, 2, (2, 50, 92))).round(2), rng.random((2, 50, 4), F)
    expected = []
    for raw, box in zip(logits, boxes, strict=True):
        scores = activate(raw, activation)
        scores = best_only(scores[:, :-1], raw[:, :-1]) if activation == "softmax" else scores
        expected.append(
            detect(corners(box[:, :2], box[:, 2:]), scores, iou_threshold=None, max_detections=100)
        )
    found = detpost.detr(logits, boxes, activation=activation, device=device)
    assert_matches(found, expected, 0)
    assert found.space == "unit"


def test_an_array_of_variances_that_is_not_read_gets_a_warning():
    arrays = {"variances": np.float32([0.1, 0.1, 0.2, 0.2])}
    (warning,) = Retinanet().input_warnings(arrays)
    assert "does not read the array variances" in warning
    assert not Retinanet(variances=[1, 1, 1, 1]).input_warnings(arrays)
    assert not Proposals().input_warnings(arrays)
