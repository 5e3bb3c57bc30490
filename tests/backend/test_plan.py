"""A cached plan is used only where it is right."""

import gc
import signal
import subprocess
import sys
import weakref

import numpy as np
import pytest
from devices import torch_for
from made_boxes import crowd

import detpost
from detpost.backend import plan
from detpost.base.layout import Layout
from detpost.ops.suppression.nms import Nms


def test_a_layout_is_reshaped_as_numpy_does_it():
    rng, views = np.random.default_rng(0), 0
    for _ in range(500):
        array = np.arange(4 * 6 * 4, dtype=np.uint8).reshape(4, 6, 4).transpose(rng.permutation(3))
        array = array[tuple(slice(0, rng.choice([1, 2, 6]), rng.choice([1, 1, 2])) for _ in "xyz")]
        a, b, c = array.shape
        shape = [(a * b, c), (a, b * c), (1, a, b, c, 1), (-1,), (c, a * b)][rng.integers(5)]
        layout = Layout(array.shape, array.strides, array.dtype, None, None, None).reshape(*shape)
        expected = array.reshape(shape)
        assert (layout.strides is not None) == np.shares_memory(array, expected)
        if layout.strides:
            found = np.lib.stride_tricks.as_strided(array, layout.shape, layout.strides)
            views += 1
            assert np.array_equal(found, expected)
    assert 100 < views < 450


def test_arrays_of_one_shape_in_other_layouts(device):
    boxes, scores = crowd(200)
    expected = detpost.nms(boxes, scores, device="cpu").tolist()
    unaligned = np.ndarray(boxes.shape, "f4", bytearray(boxes.nbytes + 1), 1)
    unaligned[:] = boxes
    wide = np.hstack([boxes] * 5)[:, 4:8]
    for other in (boxes, unaligned, np.asfortranarray(boxes), boxes.astype(">f4"), wide, boxes):
        assert detpost.nms(other, scores, device=device).tolist() == expected
    backwards = detpost.nms(boxes[::-1], scores[::-1], device=device)
    assert sorted(199 - backwards) == sorted(expected)


@pytest.mark.parametrize("with_dlpack_functions", [True, False])
def test_tensors_of_one_shape_in_other_layouts(place, with_dlpack_functions, monkeypatch):
    torch = torch_for(place)
    if not with_dlpack_functions:
        monkeypatch.setitem(plan._exchanges, torch.Tensor, None)
    boxes, scores = (torch.as_tensor(array, device=place) for array in crowd(200))
    boxes = boxes.bfloat16().float().round()
    expected = detpost.nms(boxes.cpu(), scores.cpu()).tolist()
    wide = torch.hstack([boxes] * 5)[:, 4:8]
    for other in (boxes, boxes.T.contiguous().T, wide, boxes.int(), boxes.half(), boxes.bfloat16()):
        assert detpost.nms(other, scores).tolist() == expected


def test_values_that_a_plan_was_made_from_are_checked():
    pred, pipeline = np.ones((1, 42, 6), "f4"), detpost.Pipeline([{"yolo": {"variant": "yolox"}}])
    for size in ([32, 64], [64, 32], [32, 64]):
        assert pipeline({"pred": pred, "input_hw": np.array(size)}).image_shape.tolist() == [size]


def test_a_changed_option_is_a_new_plan():
    stage, arrays = Nms(), dict(zip(("boxes", "scores"), crowd(50), strict=True))
    assert len(stage.detect(arrays)) > 3
    stage.max_detections = 3
    assert len(stage.detect(arrays)) == 3


def test_true_is_not_taken_for_a_cached_1():
    detpost.nms(*crowd(5), max_detections=1)
    with pytest.raises(detpost.ConfigError):
        detpost.nms(*crowd(5), max_detections=True)


def test_the_cache_is_bounded_and_holds_no_input():
    boxes = np.zeros((2000, 4), np.int16)
    alive = weakref.ref(boxes)
    for count in range(1100):
        detpost.nms(boxes[:count], max_detections=1)
    del boxes
    gc.collect()
    assert alive() is None and len(plan._plans) <= 1024


def test_a_call_from_a_signal_handler_disturbs_nothing(place):
    torch = torch_for(place)
    large, small = ([torch.tensor(a, device=place) for a in crowd(n)] for n in (3000, 300))
    expected, inner = detpost.nms(*large).tolist(), [detpost.nms(*small).tolist()]

    def handle(*_):
        inner.append(detpost.nms(*small).tolist())
        signal.setitimer(signal.ITIMER_REAL, 1e-4 * (len(inner) < 200))

    before = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4)
        while len(inner) < 200:
            assert detpost.nms(*large).tolist() == expected
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert all(each == inner[0] for each in inner)


def test_a_lazily_negated_tensor_keeps_its_sign(place):
    torch = torch_for(place)
    boxes, scores = (torch.tensor(array, device=place) for array in crowd(60))
    lazy_boxes, lazy_scores = (torch.complex(a, -a).conj().imag for a in (boxes, scores))
    assert lazy_scores.is_neg()
    assert torch.equal(detpost.nms(lazy_boxes, lazy_scores), detpost.nms(boxes, scores))
    assert torch.equal(detpost.iou(lazy_boxes, boxes), detpost.iou(boxes, boxes))


def test_a_wrapper_without_values_is_refused_and_a_fake_is_traced():
    torch = torch_for("cpu")
    from torch._subclasses import FakeTensorMode
    from torch.testing._internal.two_tensor import TwoTensor

    boxes = torch.ones(3, 4)
    for call in (detpost.nms, lambda wrapped: detpost.iou(boxes, wrapped)):
        with pytest.raises(detpost.InputError, match="TwoTensor has no values of its own"):
            call(TwoTensor(boxes, boxes))
    fake = FakeTensorMode().from_tensor(boxes)
    assert detpost.iou(fake, fake).shape == (3, 3)


def test_bfloat16_of_ml_dtypes(device):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    narrow = [array.astype(bfloat16) for array in crowd(60)]
    expected = detpost.nms(*(array.astype("f4") for array in narrow))
    assert detpost.nms(*narrow, device=device).tolist() == expected.tolist()


def test_numpy_calls_beside_an_old_torch(monkeypatch):
    monkeypatch.delattr(torch_for("cpu").compiler, "is_dynamo_compiling")
    assert detpost.nms(np.float32([[0, 0, 1, 1]])).tolist() == [0]


_IN_A_GREEN_CONTEXT = """
import numpy as np, torch, detpost
from torch.cuda.green_contexts import GreenContext
corners = np.random.default_rng(0).uniform(0, 2000, (30_000, 2)).astype("f4")
boxes, scores = np.hstack([corners, corners + 30]), corners[:, 0] % 1
on_gpu = [torch.tensor(array, device="cuda") for array in (boxes, scores)]
torch.cuda.synchronize()
context = GreenContext.create(num_sms=16, device_id=0)
context.set_context()
assert detpost.nms(*on_gpu, 0.3).tolist() == detpost.nms(boxes, scores, 0.3).tolist()
assert detpost.soft_nms(*on_gpu).scores.tolist() == detpost.soft_nms(boxes, scores).scores.tolist()
context.pop_context()
"""


def test_cooperative_kernels_fit_a_part_of_the_gpu(gpu):
    torch_for(gpu)
    pytest.importorskip("torch.cuda.green_contexts")
    subprocess.run([sys.executable, "-c", _IN_A_GREEN_CONTEXT], check=True)
