"""Long lists of scores are cut by a sample. A sample that misleads must change nothing."""

import numpy as np
import pytest

import detpost

ROWS = 3 * 200 * 250


def made_scores(kind, rng):
    scores = rng.normal(-4, 2, ROWS).astype(np.float32)
    if kind == "ties":
        return scores.round()
    if kind == "saturated":
        return scores + 22
    if kind == "sorted":
        return np.sort(scores)
    if kind == "mostly_nan":
        scores[rng.random(ROWS) < 0.995] = np.nan
    if kind == "sampled_are_best":  # the cells that the CPU looks at
        cells = (np.arange(1024) * 2654435769 % 2**32) * (ROWS // 3) >> 32
        scores[cells * 3 + np.arange(1024) % 3] += 12
    return scores


@pytest.mark.parametrize("activation", ["none", "sigmoid"])
@pytest.mark.parametrize(
    "kind", ["normal", "ties", "saturated", "sorted", "mostly_nan", "sampled_are_best"]
)
def test_the_best_anchors_are_those_of_a_full_sort(kind, activation, device):
    raw = made_scores(kind, np.random.default_rng(1))
    planes = np.ascontiguousarray(raw.reshape(1, 200, 250, 3).transpose(0, 3, 1, 2))
    anchors = np.tile(np.float32([0, 0, 9, 9]), (ROWS, 1))
    arrays = planes, np.zeros((1, 12, 200, 250), "f4"), anchors, np.float32([[99, 99]])
    options = {"activation": activation, "iou_threshold": None, "max_detections": None}
    whole = detpost.proposals(*arrays, pre_nms_top_n=None, device="cpu", **options)
    assert np.array_equal(np.lexsort((whole.source_index, -whole.scores)), np.arange(len(whole)))
    assert len(whole) == np.isfinite(raw).sum()
    for top_n in (1, 1000, 1024, 2000):
        options["max_detections"] = top_n
        best = detpost.proposals(*arrays, pre_nms_top_n=top_n, device=device, **options)
        assert best.source_index.tolist() == whole.source_index[:top_n].tolist()
        assert best.scores.tobytes() == whole.scores[:top_n].tobytes()


def test_suppression_goes_on_beyond_the_shortlist(device):
    scores = np.random.default_rng(2).permutation(30_000).astype(np.float32)
    boxes = np.float32([0, 0, 9, 9]) + (scores // 1000 * 20)[:, None]
    kept = detpost.nms(boxes, scores, max_detections=25, device=device)
    assert scores[kept].tolist() == list(range(29_999, 5000, -1000))


@pytest.mark.parametrize("rows", [5, 700])
@pytest.mark.parametrize("classes", [2, 13, 97, 769, 1204])
def test_a_softmax_shared_among_threads_keeps_its_order_of_summation(gpu, rows, classes):
    rng = np.random.default_rng(classes)
    logits = rng.normal(0, 3, (2, rows, classes)).astype(np.float32)
    boxes = rng.random((2, rows, 4), np.float32)
    for scores in (logits, np.asfortranarray(logits)):
        options = {"activation": "softmax", "max_detections": 500, "image_shape": [9, 9]}
        ours, expected = (
            detpost.box_head(scores, boxes, boxes * 9, device=device, **options)
            for device in (gpu, "cpu")
        )
        assert len(ours) and ours.scores.tobytes() == expected.scores.tobytes()
