import numpy as np
import pytest
from devices import torch_for
from numpy.testing import assert_allclose, assert_array_equal

from detpost import ConfigError, Detections, InputError, Pipeline
from detpost.ops.transforms.rescale import Rescale


def result(boxes, space="network", frame=None, **extras):
    """One box on each image."""
    count = len(boxes)
    return Detections(
        np.array(boxes, np.float32),
        np.ones(count, np.float32),
        np.zeros(count, np.int64),
        np.arange(count),
        np.arange(count),
        np.arange(count),
        image_shape=None if frame is None else np.array([frame] * count, np.float32),
        space=space,
        image_extras={name: np.array(value) for name, value in extras.items()},
    )


# A 200 × 400 and an 800 × 200 photograph, each in a 100 × 100 input.
SIZES = [[200, 400], [800, 200]]
WHOLE = [[0, 0, 400, 200], [0, 0, 200, 800]]
FITTED = {
    "stretch": [[0, 0, 100, 100], [0, 0, 100, 100]],
    "letterbox_top_left": [[0, 0, 100, 50], [0, 0, 25, 100]],
    "letterbox_center": [[0, 25, 100, 75], [37, 0, 62, 100]],
}


@pytest.mark.parametrize("mode", FITTED)
@pytest.mark.parametrize("space", ["network", "unit", "unknown"])
def test_the_fitted_photograph_becomes_the_whole_photograph(mode, space):
    boxes = np.array(FITTED[mode]) / (100 if space == "unit" else 1)
    detections = Rescale(mode=mode, input_hw=(100, 100)).apply(
        result(boxes, space, image_hw=SIZES), {}
    )
    assert_allclose(detections.boxes, WHOLE, atol=1e-4)  # 0.37 is not a float32.
    assert (detections.space, detections.image_shape.tolist(), detections.boxes.dtype) == (
        "image",
        SIZES,
        "f4",
    )


@pytest.mark.parametrize(
    "known", [{"input_hw": [[100, 100]] * 2}, {"ratio": [0.25, 0.125]}, {"frame": [100, 100]}]
)
def test_each_source_of_the_letterbox_scale(known):
    found = result(FITTED["letterbox_top_left"], image_hw=SIZES, **known)
    assert_array_equal(Rescale(mode="letterbox_top_left").apply(found, {}).boxes, WHOLE)


def test_stretch_goes_by_the_size_before_padding():
    found = result([[0, 0, 80, 40]], frame=[40, 80], image_hw=SIZES[:1], input_hw=[[64, 96]])
    assert_array_equal(Rescale(mode="stretch").apply(found, {}).boxes, WHOLE[:1])


def test_quads_and_rotated_boxes():
    stage = Rescale(mode="letterbox_center", input_hw=(100, 100), image_hw=SIZES[0])
    quad = stage.apply(result([[0, 25, 100, 25, 100, 75, 0, 75]]), {})
    assert quad.boxes.tolist() == [[0, 0, 400, 0, 400, 200, 0, 200]]
    assert stage.apply(result([[50, 50, 10, 5, 200]]), {}).boxes.tolist() == [
        [200, 100, 40, 20, 200]
    ]


def test_an_uneven_stretch_turns_a_rotated_box():
    stage = Rescale(mode="stretch", input_hw=(10, 10), image_hw=(40, 30))
    boxes = stage.apply(
        result([[1, 1, 2, 1, 0], [1, 1, 2, 1, 450], [1, 1, 2**0.5, 2**0.5, 45]]), {}
    ).boxes
    expected = [[3, 4, 6, 4, 0], [3, 4, 8, 3, 450], [3, 4, 5, 5, np.degrees(np.arctan2(4, 3))]]
    assert_allclose(boxes, expected, rtol=1e-6)


def test_clip():
    stage = Rescale(mode="stretch", clip=True)
    assert (
        stage.apply(result([[-1, -1, 2, 2]] * 2, "unit", image_hw=SIZES), {}).boxes.tolist()
        == WHOLE
    )


@pytest.mark.parametrize("columns", [4, 5, 8])
@pytest.mark.parametrize("mode", FITTED)
def test_tensors_give_the_same_bytes(device, columns, mode):
    torch = torch_for(device)
    rng = np.random.default_rng(0)
    found = result(rng.uniform(0, 99, (50, columns)), image_hw=rng.integers(9, 999, (50, 2)))
    stage = Rescale(mode=mode, input_hw=(96, 128), clip=columns == 4)
    tensors = found._map_rows(lambda array: torch.as_tensor(array, device=device))
    assert (
        stage.apply(tensors, {}).numpy().boxes.tobytes() == stage.apply(found, {}).boxes.tobytes()
    )


def test_no_images():
    found = result(np.zeros((0, 4)), "unit", image_hw=np.zeros((0, 2)))
    assert Rescale(mode="stretch").apply(found, {}).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (result(WHOLE), "pass --images"),
        (result(WHOLE, image_hw=SIZES), "Set the option input_hw"),
        (result(WHOLE, "image", image_hw=SIZES), "already"),
        (result([WHOLE[0]] * 3, "unit", image_hw=[[9, 9, 3]] * 2), r"shape \(3, 2\)"),
        (result(WHOLE, "unit", image_hw=[[0, 1], [1, 1]]), "image_hw must be above 0"),
    ],
)
def test_what_is_missing_is_named(found, message):
    with pytest.raises(InputError, match=message):
        Rescale(mode="stretch").apply(found, {})


def test_the_mode_is_never_guessed():
    with pytest.raises(ConfigError, match="mode is required"):
        Rescale()


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("name", ["image_hw", "input_hw"])
def test_a_plan_does_not_pair_transposed_sizes(name, padded):
    pipeline = Pipeline([{"yolo": {"variant": "v8"}}, {"rescale": {"mode": "stretch"}}])
    sizes = np.array([[10, 20], [30, 40], [50, 60]])
    arrays = {"pred": np.ones((3, 5, 8), np.float32), "image_hw": sizes, "input_hw": sizes}
    pipeline(arrays, padded=padded)
    with pytest.raises((ConfigError, InputError), match="rescale|" + name):
        pipeline(arrays | {name: sizes.T}, padded=padded)
