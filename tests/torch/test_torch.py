"""Tensors in give the bytes that NumPy gives: eagerly, compiled, exported and in CUDA graphs."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from devices import torch_for
from torch_calls import CALLS, FIXED_SHAPE, HEADS, arrays_for

import detpost

torch = pytest.importorskip("torch")


@pytest.fixture
def cuda(gpu):
    torch_for(gpu)
    return gpu


@pytest.fixture
def compiled():
    """Without code generation by default: the graph holds little but our operators."""
    torch.compiler.reset()
    yield lambda call, backend="aot_eager", **more: torch.compile(
        call, fullgraph=True, backend=backend, **more
    )
    torch.compiler.reset()


def tensors_for(name, place, seed=0, images=2):
    return [torch.from_numpy(array).to(place) for array in arrays_for(name, seed, images)]


def as_numpy(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().numpy()


def assert_as_numpy(name, tensors, results):
    expected = CALLS[name][0](*map(as_numpy, tensors))
    for got, wanted in zip(results, expected, strict=True):
        assert got.device == tensors[0].device and not got.requires_grad
        got = as_numpy(got)
        assert wanted.size and (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        np.testing.assert_array_equal(got, wanted, err_msg=name)
        assert got.tobytes() == wanted.tobytes(), name


def reversed_axes(tensor):
    if tensor.ndim == 4:
        return tensor.contiguous(memory_format=torch.channels_last)
    axes = list(range(tensor.ndim))[::-1]
    return tensor.permute(axes).contiguous().permute(axes)


FORMS = {
    "float32": lambda tensor: tensor,
    "float16": lambda tensor: tensor.half(),
    "bfloat16": lambda tensor: tensor.bfloat16(),
    "float64": lambda tensor: tensor.double(),
    "channels_last": reversed_axes,
    "sliced": lambda tensor: torch.stack([-tensor, tensor, tensor + 1], -1)[..., 1],
    "unaligned": lambda t: torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape),
    "requires_grad": lambda tensor: tensor.requires_grad_() * 1,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_tensors_give_the_bytes_of_numpy(place, name, form):
    tensors = [FORMS[form](t) if t.is_floating_point() else t for t in tensors_for(name, place)]
    assert_as_numpy(name, tensors, CALLS[name][0](*tensors))


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "detpost":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


def test_eager_calls_use_no_operator():
    import detpost.torch  # noqa: F401

    with Recorder() as recorder:
        for name, (call, _) in CALLS.items():
            call(*tensors_for(name, "cpu"))
    assert recorder.calls == []


@pytest.mark.parametrize("name", CALLS)
def test_fullgraph_compile_and_opcheck(place, compiled, name):
    tensors, recorder = tensors_for(name, place), Recorder()

    def recording(graph, examples):
        def run(*arguments):
            with recorder:
                return graph(*arguments)

        return run

    assert_as_numpy(name, tensors, compiled(CALLS[name][0], recording)(*tensors))
    assert recorder.calls
    for operator, arguments in recorder.calls:
        assert operator.name().endswith("_flat") == name.endswith("_flat")
        torch.library.opcheck(operator, arguments)


@pytest.mark.parametrize("name", ["nms", "iou", "proposals", "retinanet", "ssd_flat"])
def test_one_dynamic_graph_serves_every_batch_size(place, compiled, name):
    call = compiled(CALLS[name][0], dynamic=True)
    for images in (7, 9, 11):
        tensors = tensors_for(name, place, images, images)
        tensors[0].requires_grad_()
        with torch._dynamo.config.patch(error_on_recompile=images == 11):
            assert_as_numpy(name, tensors, call(*tensors))


def test_a_compiled_call_follows_its_options(place, compiled):
    boxes, scores, _ = tensors_for("nms", place)

    def call(threshold, cap):
        return detpost.nms(boxes, scores, threshold, max_detections=cap)

    fast = compiled(call)
    for options in [(0.1, 50), (0.3, 50), (0.7, 60), (0.2, 5), (0.1, None)]:
        assert fast(*options).tolist() == call(*options).tolist()


@pytest.mark.parametrize("variant", ["yolox", "Yolox"])
def test_a_compiled_yolox_knows_its_frame(compiled, variant):
    def call(pred):
        return detpost.yolo(pred, variant=variant)

    cells = sum((64 // stride) ** 2 for stride in (8, 16, 32))
    assert compiled(call)(torch.zeros(1, cells, 7)).image_shape.tolist() == [[64, 64]]


def test_a_compiled_call_returns_whole_detections(place, compiled):
    scores, deltas, anchors, _ = tensors_for("proposals", place)

    def call(scores):
        return detpost.proposals(scores, deltas, anchors, (60, 90))

    got, wanted = compiled(call)(scores).to_arrays(), call(scores).to_arrays()
    assert got.keys() == wanted.keys()
    for key in wanted:
        np.testing.assert_array_equal(got[key], wanted[key])


@pytest.mark.parametrize("padded", [False, True])
def test_the_number_of_images_may_depend_on_the_data(place, compiled, padded):
    boxes, scores, index = tensors_for("nms", place)

    def call(boxes):
        detections = detpost.suppress(
            boxes, scores, image_index=index, max_detections=9, padded=padded
        )
        return detections.boxes, detections.source_index

    torch.testing.assert_close(compiled(call)(boxes.double()), call(boxes.double()), rtol=0, atol=0)


def test_compiled_numpy_code_gets_numpy_back(compiled):
    arrays = arrays_for("nms")[:2]
    kept = compiled(lambda boxes, scores: detpost.nms(boxes, scores))(*arrays)
    assert isinstance(kept, np.ndarray) and kept.tolist() == detpost.nms(*arrays).tolist()


def test_a_wrong_shape_is_refused_when_compiled_too(compiled):
    with pytest.raises(detpost.InputError, match="scores must have shape"):
        compiled(lambda b, s: detpost.nms(b, s))(torch.zeros(5, 4), torch.zeros(6))


class Model(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, *tensors):
        return self.call(*tensors)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", ["nms", "iou", "proposals", "fcos", "detr_flat"])
def test_an_exported_program_runs_on_new_inputs(place, name, strict):
    examples, file = tuple(tensors_for(name, place)), io.BytesIO()
    torch.export.save(torch.export.export(Model(CALLS[name][0]), examples, strict=strict), file)
    file.seek(0)
    tensors = tensors_for(name, place, seed=1)
    assert_as_numpy(name, tensors, torch.export.load(file).module()(*tensors))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["nms", "ssd"])
def test_a_jit_trace_runs_on_new_inputs(name):
    traced = torch.jit.trace(Model(CALLS[name][0]), tuple(tensors_for(name, "cpu")))
    tensors = tensors_for(name, "cpu", seed=1)
    assert_as_numpy(name, tensors, traced(*tensors))


def test_the_first_call_of_a_process_may_be_compiled():
    script = """if True:
        import detpost, torch
        call = torch.compile(lambda b: detpost.nms(b), fullgraph=True, backend="eager")
        assert call(torch.tensor([[0, 0, 9, 9], [0, 0, 9, 8], [9, 9, 20, 20]])).tolist() == [0, 2]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_threads_do_not_disturb_each_other(place):
    def work(seed):
        stream = torch.cuda.Stream() if place == "cuda" and seed % 2 else None
        with torch.cuda.stream(stream):
            inputs = {name: tensors_for(name, place, seed, 1 + seed) for name in CALLS}
            results = {name: CALLS[name][0](*inputs[name]) for name in CALLS}
            for name in CALLS:
                assert_as_numpy(name, inputs[name], results[name])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("name", FIXED_SHAPE)
def test_a_captured_graph_replays_on_new_inputs(cuda, name):
    call, static, graph = CALLS[name][0], tensors_for(name, cuda), torch.cuda.CUDAGraph()
    call(*static)  # the warm-up that every capture needs
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        results = call(*static)
    for seed in (1, 2, 3):
        for tensor, new in zip(static, tensors_for(name, cuda, seed), strict=True):
            tensor.copy_(new)
        call(*tensors_for(name, cuda, 9, images=5))  # must leave the graph's memory alone
        graph.replay()
        assert_as_numpy(name, static, results)


@pytest.mark.parametrize("name", ["suppress", "proposals", "retinanet"])
def test_inductor_replays_the_call_as_a_graph(cuda, compiled, name):
    call = compiled(CALLS[name][0], "inductor", mode="reduce-overhead")
    for seed in range(4):  # warm-up, capture, and two replays
        torch.compiler.cudagraph_mark_step_begin()
        tensors = tensors_for(name, cuda, seed)
        assert_as_numpy(name, tensors, call(*tensors))


@pytest.mark.parametrize("name", CALLS)
def test_two_streams_do_not_disturb_each_other(cuda, name):
    streams, done = [torch.cuda.Stream(), torch.cuda.Stream()], []
    inputs = [tensors_for(name, cuda, seed, images=2 + seed) for seed in range(6)]
    late = [[torch.zeros_like(tensor) for tensor in tensors] for tensors in inputs]
    torch.cuda.synchronize()
    for turn, tensors in enumerate(inputs):
        with torch.cuda.stream(streams[turn % 2]):
            # The values arrive late, so a kernel on any other stream would read zeros.
            torch.cuda._sleep(2_000_000)
            for target, tensor in zip(late[turn], tensors, strict=True):
                target.copy_(tensor)
            done.append(CALLS[name][0](*late[turn]))
    torch.cuda.synchronize()
    for tensors, results in zip(inputs, done, strict=True):
        assert_as_numpy(name, tensors, results)


@pytest.mark.parametrize("name", HEADS)
def test_a_padded_call_does_not_wait_for_the_gpu(cuda, name):
    call, tensors = CALLS[name][0], tensors_for(name, cuda)
    for _ in range(2):  # loads the kernels and fills torch's pool, either of which may wait
        call(*tensors)
    torch.cuda.synchronize()
    torch.cuda._sleep(400_000_000)
    results = call(*tensors)
    assert not torch.cuda.current_stream().query()
    assert_as_numpy(name, tensors, results)
