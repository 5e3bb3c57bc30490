"""What torch's users expect of the stand-ins for its operators, beyond their results."""

import pytest

from detpost import InputError
from detpost.compat import torchvision

torch = pytest.importorskip("torch")

BOXES = torch.tensor([[0, 0, 10, 10], [2, 0, 12, 10], [40, 40, 60, 60.0]])
SCORES = torch.tensor([20, 90, 50.0])


@pytest.mark.parametrize("shape", [(0,), (0, 4)])
def test_batched_nms_of_nothing_needs_no_other_argument(shape):
    keep = torchvision.batched_nms(torch.empty(shape), None, None, None)
    assert keep.shape == (0,) and keep.dtype == torch.int64


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize(("scale", "zero_point"), [(1, 0), (2, 50)])
def test_quantised_tensors(scale, zero_point):
    pair = [torch.quantize_per_tensor(t, scale, zero_point, torch.quint8) for t in (BOXES, SCORES)]
    assert torchvision.nms(*pair, 0.5).tolist() == [1, 2]


@pytest.mark.parametrize("shapes", [(4, 3), ((3, 5), 3), ((3, 4), (3, 2)), ((3, 4), 4)])
def test_a_wrong_shape_is_also_a_runtime_error(shapes):
    with pytest.raises(RuntimeError) as caught:
        torchvision.nms(*map(torch.ones, shapes), 0.5)
    assert isinstance(caught.value, InputError)


def test_a_compiled_call_is_one_graph():
    import detpost.torch  # noqa: F401

    compiled = torch.compile(torchvision.batched_nms, backend="eager", fullgraph=True)
    assert compiled(BOXES, SCORES, torch.tensor([0, 1, 1]), 0.5).tolist() == [1, 2, 0]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_calls_the_operator():
    import detpost.torch  # noqa: F401

    def keep(boxes, scores):
        return torch.ops.detpost.nms(boxes, scores, None, '{"iou_threshold": 0.5}')

    assert torch.jit.script(keep)(BOXES, SCORES).tolist() == [1, 2]
