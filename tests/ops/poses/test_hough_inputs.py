"""The layouts that Hough voting takes, what it refuses, and what it warns of."""

import numpy as np
import pytest
from devices import torch_for
from hough_scenes import MODES, as_bytes, blank, crowded
from numpy.testing import assert_allclose

import detpost
from detpost import ConfigError, InputError
from detpost.ops.poses.hough import Hough

OPTIONS = {"skip_pixels": 2, "min_pixels": 0}


def run(scene, device=None, **changes):
    return detpost.hough(**{**scene, **OPTIONS, **changes}, device=device)


def exact_in_every_type(images=2):
    scene = crowded(0, images=images)
    return {name: np.round(x * 64) / 64 if x.dtype.kind == "f" else x for name, x in scene.items()}


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "wide": lambda array: array.astype(array.dtype.kind + "8"),
    "narrow": lambda array: array.astype("f2" if array.dtype.kind == "f" else "u1"),
    "all-float": lambda array: array.astype("f2"),
    "short": lambda array: array.astype("i2") if array.dtype.kind == "i" else array,
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_types_and_strides_change_no_byte(device, layout):
    scene = exact_in_every_type()
    changed = {name: LAYOUTS[layout](array) for name, array in scene.items()}
    assert as_bytes(run(changed, device)) == as_bytes(run(scene, "cpu"))


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("first", [True, False])
def test_channels_may_come_first_or_be_shared(device, first, shared, batched):
    scene = crowded(1, images=1)
    labels, vertices = scene["label_map"], scene["vertex_map"]
    if shared:
        vertices = np.take_along_axis(vertices, 3 * labels[..., None] + np.arange(3), axis=-1)
    vertices = np.moveaxis(vertices, -1, 1).copy() if first else vertices
    labels, vertices = (labels, vertices) if batched else (labels[0], vertices[0])
    found = run(scene, device, label_map=labels, vertex_map=vertices)
    assert as_bytes(found) == as_bytes(run(scene, "cpu"))


def test_each_image_has_its_own_camera_and_quaternions(device):
    scene = crowded(1)
    plain = run(scene, device)
    quaternions = np.random.default_rng(0).normal(size=(2, 4, 4))
    quaternions[0, 1], quaternions[1, 2, 3] = 0, np.nan
    cameras = np.stack([scene["intrinsics"]] * 2)
    cameras[1, 0, 2] -= 10
    detections = run(scene, device, quaternions=quaternions, intrinsics=cameras)
    quaternions[0, 1] = quaternions[1, 2] = 1, 0, 0, 0
    rows = quaternions[detections.image_index, detections.labels]
    assert_allclose(
        detections.poses[:, :4], rows / np.linalg.norm(rows, axis=1)[:, None], atol=1e-6
    )
    shift = detections.poses[:, 4] - plain.poses[:, 4]
    assert_allclose(shift, detections.image_index * 0.1 * detections.poses[:, 6], atol=1e-6)
    assert (detections.has_rotation, plain.has_rotation) == (True, False)
    assert (plain.poses[:, :4] == [1, 0, 0, 0]).all()


@pytest.mark.parametrize("mode", ["best-refined", "several", "windows"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_give_tensors_with_the_same_bytes(device, dtype, mode):
    torch = torch_for(device)
    scene = exact_in_every_type()
    tensors = {name: torch.as_tensor(array, device=device) for name, array in scene.items()}
    vertices = tensors["vertex_map"].to(getattr(torch, dtype)).permute(0, 3, 1, 2).contiguous()
    options = {**MODES[mode], "training_targets": True}
    detections = run(
        tensors, vertex_map=vertices.requires_grad_(), extents=scene["extents"], **options
    )
    assert detections.boxes.device == detections.row_extras["domain"].device == vertices.device
    assert as_bytes(detections) == as_bytes(run(scene, "cpu", **options))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(0, 5, 6), (2, 0, 6), (2, 5, 0), (2, 5, 6)])
def test_empty_input_gives_an_empty_result(device, shape, mode):
    scene = blank(*shape[1:], images=shape[0])
    detections = run(scene, device, **MODES[mode], training_targets=True)
    assert (detections.boxes.shape, detections.poses.shape) == ((0, 4), (0, 7))
    assert detections.row_extras["pose_target"].shape == (0, 8)
    assert detections.image_shape.tolist() == [list(shape[1:])] * shape[0]
    assert np.array_equal(Hough(**MODES[mode]).vote_maps(scene, device), np.zeros(shape))


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("label_map", (1, -1, -1), 4, "label_map holds 4, .* labels 0 to 3"),
        ("label_map", (0, 0, 0), -1, "label_map holds -1"),
        ("label_map", (0, 9, 9), 2**32 + 1, "label_map holds 4294967297"),
        ("intrinsics", (0, 0), 0, "intrinsics of image 0"),
        ("intrinsics", (1, 2), np.nan, "intrinsics of image 0"),
        ("extents", (2, 1), -1, "extents of class 2"),
        ("extents", (3, 2), np.inf, "extents of class 3"),
    ],
)
def test_unusable_values_are_named(device, name, place, value, message):
    scene = crowded(0)
    scene["label_map"] = scene["label_map"].astype(np.int64)
    scene[name][place] = value
    for call in (Hough(**OPTIONS).detect, Hough(**OPTIONS).vote_maps):
        with pytest.raises(InputError, match=message):
            call(scene, device)
    assert len(run(crowded(0), device)) > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label_map": np.zeros((2, 4, 37, 50))}, "argmax"),
        ({"label_map": np.full((2, 37, 50), 0.5)}, "whole class indices"),
        ({"label_map": np.full((2, 37, 50), np.inf)}, "whole class indices"),
        ({"label_map": np.broadcast_to(0, (1, 2**16, 2**15))}, r"under 2\^31"),
        ({"label_map": np.full((2, 37, 50), "a")}, "real numbers"),
        ({"vertex_map": np.zeros((2, 50, 37, 12))}, "height and width are swapped"),
        ({"vertex_map": np.zeros((2, 37, 50, 9))}, "3 channels for each of the 4 rows"),
        ({"vertex_map": np.zeros((37, 50, 12))}, r"\(2, 37, 50, 12\) or \(2, 12, 37, 50\)"),
        ({"extents": np.zeros((0, 3))}, r"extents must have shape \(C, 3\)"),
        ({"intrinsics": np.zeros((3, 3, 3))}, r"intrinsics must have shape \(2, 3, 3\)"),
        ({"quaternions": np.zeros((2, 3, 4))}, r"quaternions must have shape \(2, 4, 4\)"),
        ({"gt": np.zeros((2, 7)), "training_targets": True}, r"gt must have shape \(G, 13\)"),
    ],
)
def test_wrong_arrays_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        run(crowded(0), **changes)


@pytest.mark.parametrize(
    "options",
    [
        {"inlier_threshold": 0},
        {"inlier_threshold": 1},
        {"skip_pixels": 0},
        {"vote_threshold": 5, "voting": "ray"},
    ],
)
def test_wrong_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Hough(**options)


def test_options_beyond_int32_are_taken(device):
    assert set(run(crowded(0), device, skip_pixels=2**62).scores) == {1}
    assert len(run(crowded(0), device, min_pixels=2**62)) == 0


def test_batch_axes():
    scene = {**crowded(0), "gt": np.zeros((0, 13))}
    assert Hough().batch_axes(scene) == {"label_map": True, "vertex_map": True, "intrinsics": False}
    assert Hough(training_targets=True).batch_axes(scene) == {}


def with_field(change):
    def changed(vertex_map):
        return change(vertex_map.reshape(480, 640, -1, 3)).reshape(vertex_map.shape)

    return {"vertex_map": changed}


MIX_UPS = {
    "extents make class 1 274 m across": {"extents": lambda x: x * 1000},
    "looks like millimetres. Its third": with_field(lambda x: x + np.float16([0, 0, 6.9])),
    "holds log depth": with_field(lambda x: x + np.float16([0, 0, 1.5])),
    "two channels look swapped": with_field(lambda x: x[..., [1, 0, 2]]),
    "negate u and v": with_field(lambda x: x * np.int8([-1, -1, 1])),
    "point up": with_field(lambda x: x * np.int8([1, -1, 1])),
    "transpose, not reshape": {"vertex_map": lambda x: np.moveaxis(x, -1, 0).reshape(x.shape)},
    "look transposed": {"intrinsics": np.transpose},
    "divided by the image's size": {"intrinsics": lambda x: x / [[640], [480], [1]]},
    "scale the first two rows": {"intrinsics": lambda x: x * [[2], [2], [1]]},
    "Height and width look swapped": {
        "label_map": np.transpose,
        "vertex_map": lambda x: x.swapaxes(0, 1),
    },
    "Lower min_pixels": {"label_map": lambda x: x * (np.arange(480) % 100 == 0)[:, None]},
}


@pytest.mark.parametrize("warning", MIX_UPS)
def test_mix_ups_get_a_warning(warning, sample_data):
    arrays = dict(np.load(sample_data / "poses.npz"))
    arrays.update({name: arrays[name][0] for name in Hough().batch_axes(arrays)})
    arrays.update({name: change(arrays[name]) for name, change in MIX_UPS[warning].items()})
    assert warning in Hough().input_warnings(arrays)[0]


def test_sound_input_gets_no_warning(sample_data):
    arrays = dict(np.load(sample_data / "poses.npz"))
    second = {name: arrays[name][1] for name in Hough().batch_axes(arrays)}
    for scene in (arrays, {**arrays, **second}, blank(5, 5), blank(0, 5), blank(5, 5, images=0)):
        assert Hough().input_warnings(scene) == []
