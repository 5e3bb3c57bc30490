"""CuPy, JAX and whatever else speaks DLPack give the bytes that NumPy gives."""

import os
import random

import made_calls
import numpy as np
import pytest
from made_boxes import crowd

import detpost


class Lent:
    """Nothing but the protocol."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def moved(value, move):
    if isinstance(value, list | tuple):
        return type(value)(moved(each, move) for each in value)
    return move(value) if isinstance(value, np.ndarray) else value


def contents(result):
    if isinstance(result, detpost.Detections):
        result = list(result.numpy().to_arrays().values())
    if isinstance(result, list | tuple):
        return [contents(each) for each in result]
    array = result.get() if hasattr(result, "get") else result
    return array.dtype, array.shape, array.tobytes()


def compare(name, move):
    """Returns the last result."""
    for seed in range(12):
        arguments = made_calls.MAKERS[name](random.Random(seed))
        expected = getattr(detpost, name)(**arguments)
        result = getattr(detpost, name)(**{key: moved(a, move) for key, a in arguments.items()})
        assert contents(result) == contents(expected), seed
    return result


CALLS = [name for name in made_calls.MAKERS if name not in ("fuse", "merge_tiles")]


@pytest.mark.parametrize("name", ["nms", "suppress", "soft_nms", "iou", "yolo", "detr", "hough"])
def test_the_bare_protocol(name):
    compare(name, Lent)


def test_a_plan_reads_lent_memory_in_place(monkeypatch):
    pred = np.random.default_rng(0).random((2, 90, 7), np.float32).transpose(0, 2, 1)
    expected = contents(detpost.yolo(pred, variant="v8"))
    monkeypatch.delattr(np, "from_dlpack")
    assert contents(detpost.yolo(Lent(pred), variant="v8")) == expected


@pytest.mark.parametrize("name", CALLS)
def test_cupy_gives_cupy(gpu, name):
    cupy = pytest.importorskip("cupy")
    result = compare(name, cupy.asarray)
    kind = np.ndarray if name == "explain" else cupy.ndarray  # An explanation is on the host.
    assert isinstance(getattr(result, "scores", result), kind)


@pytest.fixture
def jax(gpu):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax")
    module.config.update("jax_enable_x64", True)
    return module


@pytest.mark.parametrize("name", CALLS)
def test_jax_gives_numpy(jax, name):
    result = compare(name, jax.numpy.asarray)
    assert type(getattr(result, "scores", result)) is np.ndarray


def test_a_pipeline_and_its_result_on_cupy(gpu, sample_data):
    cupy, arrays = pytest.importorskip("cupy"), dict(np.load(sample_data / "yolox.npz"))
    on_gpu = {n: cupy.asarray(a) if a.dtype.kind in "if" else a for n, a in arrays.items()}
    pipeline = detpost.Pipeline.from_yaml("yolox_coco")
    pair = pipeline(on_gpu), pipeline(arrays)
    for use in (
        lambda d: d,
        lambda d: d[d.scores > 0.3],
        lambda d: d.take([5, 2]).ranked(),
        lambda d: d.images(1, 3),
        lambda d: detpost.filter(d, labels=[1, 3], min_size=9, max_detections=4),
        lambda d: detpost.suppress(d, iou_threshold=0.2),
        lambda d: detpost.relabel(d, mapping="coco91_to_80"),
        lambda d: detpost.fuse([d, d]),
        lambda d: detpost.concatenate([d, d]),
    ):
        assert contents(use(pair[0])) == contents(use(pair[1]))


@pytest.mark.parametrize("wrap", [lambda array: array, Lent], ids=["cupy", "lent"])
def test_values_still_to_be_written_on_a_stream_are_awaited(gpu, wrap):
    cupy, (boxes, scores) = pytest.importorskip("cupy"), crowd(500)
    expected, source = detpost.nms(boxes, scores).tolist(), cupy.asarray(scores)
    on_gpu, late, busy = cupy.asarray(boxes), cupy.zeros_like(source), cupy.ones(1 << 27)
    detpost.nms(wrap(on_gpu), wrap(source))
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(50):
            busy *= 1.5
        late[:] = source
        assert detpost.nms(wrap(on_gpu), wrap(late)).tolist() == expected


def test_jax_is_read_on_the_gpu_once_it_has_its_values(jax, monkeypatch):
    pred = jax.random.uniform(jax.random.key(0), (2, 9, 500), "bfloat16")
    expected = contents(detpost.yolo(np.asarray(pred), variant="v8"))
    matrix = jax.numpy.eye(8192, dtype="float32")
    late = pred * (matrix @ matrix @ matrix)[0, 0].astype("bfloat16")
    monkeypatch.delattr("detpost.backend.dlpack.to_numpy")
    assert contents(detpost.yolo(late, variant="v8")) == expected
