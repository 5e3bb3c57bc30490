"""`detpost.compat` beside the packages that it replaces, where those are installed.

MXNet 1.9.1 needs an environment of its own, with NumPy 1.23: name its interpreter in the
variable DETPOST_MXNET_PYTHON.
"""

import os
import pickle
import subprocess

import compat_cases as cases
import numpy as np
import pytest

from detpost import compat

SEEDS = range(400)
# The originals use another exp, and corners are differences of numbers near 100.
CLOSE = {"rtol": 1e-5, "atol": 1e-4}

RUN_MXNET = """
import pickle, sys
import mxnet as mx
results = [
    mx.nd.contrib.MultiBoxDetection(*map(mx.nd.array, arrays), **options).asnumpy().tolist()
    for arrays, options in pickle.load(sys.stdin.buffer)
]
pickle.dump(results, sys.stdout.buffer)
"""


def test_paddle_generate_proposals():
    paddle = pytest.importorskip("paddle")
    for seed in SEEDS:
        arrays, options = cases.generate_proposals(seed)
        theirs = paddle.vision.ops.generate_proposals(*map(paddle.to_tensor, arrays), **options)
        rois, probs, counts = compat.paddle.generate_proposals(*arrays, **options)
        case = {"err_msg": f"seed {seed}: {options}"}
        np.testing.assert_array_equal(counts, theirs[2].numpy(), strict=True, **case)
        rows = np.arange(len(rois))
        if options["nms_thresh"] <= 0:  # Paddle then leaves the best anchors in no set order
            rows = np.lexsort((-theirs[1].numpy()[:, 0], np.repeat(range(len(counts)), counts)))
        np.testing.assert_array_equal(probs, theirs[1].numpy()[rows], strict=True, **case)
        np.testing.assert_allclose(rois, theirs[0].numpy()[rows], **CLOSE, **case)


def test_paddle_nms():
    paddle = pytest.importorskip("paddle")
    for seed in SEEDS:
        arrays, options = cases.paddle_nms(seed)
        tensors = {name: paddle.to_tensor(a) for name, a in arrays.items() if a is not None}
        theirs = paddle.vision.ops.nms(**tensors, **options).numpy()
        ours = compat.paddle.nms(**arrays, **options)
        np.testing.assert_array_equal(ours, theirs, f"seed {seed}: {options}", strict=True)


def test_mxnet_multibox_detection():
    if not (python := os.environ.get("DETPOST_MXNET_PYTHON")):
        pytest.skip("DETPOST_MXNET_PYTHON names no interpreter with MXNet")
    calls = [cases.multibox_detection(seed) for seed in SEEDS]
    plain = pickle.dumps([([a.tolist() for a in arrays], options) for arrays, options in calls])
    run = subprocess.run([python, "-c", RUN_MXNET], input=plain, stdout=subprocess.PIPE, check=True)
    for seed, (arrays, options), rows in zip(SEEDS, calls, pickle.loads(run.stdout), strict=True):
        ours, theirs = compat.mxnet.multibox_detection(*arrays, **options), np.float32(rows)
        case = {"err_msg": f"seed {seed}: {options}"}
        np.testing.assert_array_equal(ours[..., 0], theirs[..., 0], strict=True, **case)
        if options["nms_topk"] > 0 and 0 < options["nms_threshold"] <= 1:
            # Past this, MXNet's rows hold what was there before it sorted them.
            ours, theirs = ours[:, : options["nms_topk"]], theirs[:, : options["nms_topk"]]
        np.testing.assert_array_equal(ours[..., 1], theirs[..., 1], **case)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, **case)


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.7, 1.0, 2])
def test_torchvision_nms(threshold):
    ops, torch = pytest.importorskip("torchvision.ops"), pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    for count in (0, 1, 300):
        arrays = cases.boxes(rng, count), cases.distinct_scores(rng, count)
        boxes, scores, labels = map(torch.from_numpy, (*arrays, rng.integers(0, 3, count)))
        ours = compat.torchvision.nms(boxes=boxes, scores=scores, iou_threshold=threshold)
        assert torch.equal(ours, ops.nms(boxes, scores, threshold))
        ours = compat.torchvision.batched_nms(boxes, scores, idxs=labels, iou_threshold=threshold)
        assert torch.equal(ours, ops.batched_nms(boxes, scores, labels, threshold))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("fmt", ["xyxy", "xywh", "cxcywh", "cxcywhr", "xywhr", "xyxyxyxy"])
def test_torchvision_box_iou(fmt, dtype):
    pytest.importorskip("torchvision", minversion="0.29")
    import torch
    from torchvision import ops

    rng = np.random.default_rng(0)
    if fmt in ("xyxy", "xywh", "cxcywh"):
        shapes = [((30,), (20,)), ((2, 1, 9), (3, 7)), ((0, 4), (5,)), ((2, 0), (2, 3))]
        pairs = [[cases.boxes(rng, *shape) for shape in pair] for pair in shapes]
        pairs = [[torch.from_numpy(boxes.astype(dtype)) for boxes in pair] for pair in pairs]
        tolerance = 1e-6
    else:
        turned = torch.from_numpy(np.c_[cases.boxes(rng, 50), rng.uniform(-180, 180, 50)])
        turned = ops.box_convert(turned, "cxcywhr", fmt).to(getattr(torch, dtype))
        pairs, tolerance = [(turned[:30], turned[30:])], 1e-4
    for a, b in pairs:
        ours, theirs = compat.torchvision.box_iou(a, b, fmt=fmt), ops.box_iou(a, b, fmt=fmt)
        assert ours.dtype == a.dtype
        torch.testing.assert_close(ours, theirs.to(a.dtype), rtol=0, atol=tolerance)
