import numpy as np
import pytest
from dense_reference import decode, random_head
from devices import torch_for

import detpost
from detpost import ConfigError, InputError, Pipeline
from detpost.ops.heads.dense import Dense

UNLIMITED = {"iou_threshold": None, "max_detections": None}


def assert_same_bytes(got, expected):
    got, expected = got.to_arrays(), expected.to_arrays()
    assert list(got) == list(expected)
    for name, array in expected.items():
        assert np.asarray(got[name]).tobytes() == np.asarray(array).tobytes(), name


@pytest.mark.parametrize("seed", range(140))
def test_random_heads_equal_the_reference(device, seed):
    options, arrays, levels, stored = random_head(seed)
    got = detpost.dense(arrays, **options, **UNLIMITED, device=device)
    expected = decode(options, levels, stored)

    ours = np.lexsort((got.labels, got.source_index, got.image_index))
    theirs = np.lexsort([expected[name] for name in ("labels", "source_index", "image_index")])
    columns = {**vars(got), **got.row_extras}
    for name in expected.keys() - {"level"}:
        # float32 against float64, on coordinates of up to some thousands.
        tolerance = {"atol": 1e-6 if name == "scores" else 2e-3, "rtol": 2e-5}
        np.testing.assert_allclose(
            columns[name][ours], expected[name][theirs], **tolerance, err_msg=name
        )
    assert (np.diff(got.scores)[np.diff(got.image_index) == 0] <= 0).all()
    assert_same_bytes(got, detpost.dense(arrays, **options, **UNLIMITED, device="cpu"))


@pytest.mark.parametrize("seed", range(35))
def test_limits_and_nms_apply_to_the_decoded_rows(device, seed):
    options, arrays, levels, _ = random_head(seed)
    every = detpost.dense(arrays, **options, **UNLIMITED)
    ends = np.cumsum([np.prod(level["scores"].shape[1:4]) for level in levels])
    group = every.image_index * 8 + np.searchsorted(ends, every.source_index, "right")
    rank = np.array([(group[:row] == own).sum() for row, own in enumerate(group[:20000])])
    top_n = None if "labels" in options or len(every) > 20000 else 40
    rules = {"iou_threshold": 0.3, "max_detections": 30, "class_agnostic": bool(seed % 2)}
    expected = detpost.suppress(every[rank < top_n] if top_n and len(every) else every, **rules)
    got = detpost.dense(arrays, **options, **rules, pre_nms_top_n=top_n, device=device)
    assert_same_bytes(got, expected)


@pytest.mark.parametrize("seed", range(35))
def test_steps_in_the_plan_move_keypoints_as_they_do_alone(device, seed):
    options, arrays, _, _ = random_head(seed)
    mode = ("stretch", "letterbox_center", "letterbox_top_left")[seed % 3]
    rescale = {"mode": mode, "image_hw": [333, 517], "input_hw": options["input_hw"]}
    rescale |= {"round_sides": seed % 4 == 0, "clip": seed % 2 == 0 and "angles" not in options}
    steps = [{"rescale": rescale}, {"filter": {"score_threshold": 0.4}}]
    got = Pipeline([{"dense": options}, *steps])(arrays, device=device)
    assert_same_bytes(got, Pipeline(steps)(detpost.dense(arrays, **options)))


@pytest.mark.parametrize("seed", range(35))
def test_tensors_give_the_bytes_of_arrays(place, seed):
    torch = torch_for(place)
    options, arrays, _, _ = random_head(seed)
    tensors = {name: torch.as_tensor(array, device=place) for name, array in arrays.items()}
    got = detpost.dense(tensors, **options)
    assert got.boxes.device.type == place
    assert_same_bytes(got.to("cpu"), detpost.dense(arrays, **options))


def test_a_decoded_export_gives_the_bytes_of_yolo(device):
    pred = np.random.default_rng(0).random((2, 9, 500), np.float32)
    pred[:, :4] *= 100
    options = {"iou_threshold": 0.5, "device": device}
    where = {"layout": "columns", "boxes": "p[:4]", "scores": "p[4:]", "box": "centre_size"}
    assert_same_bytes(
        detpost.dense({"p": pred}, **where, **options), detpost.yolo(pred, variant="v8", **options)
    )


MAPS = {"layout": "nchw", "strides": [8, 16], "box": "bins"}
MAPS |= {"boxes": "out_{stride}[:64]", "scores": "out_{stride}[64:]"}
ROWS = {"layout": "rows", "box": "corners", "boxes": "out[:4]", "scores": "out[4]"}


def maps(first=(1, 70, 4, 6), second=(1, 70, 2, 3), **more):
    return {"out_8": np.zeros(first, np.float32), "out_16": np.zeros(second, np.int8), **more}


@pytest.mark.parametrize(
    ("options", "arrays", "words"),
    [
        (MAPS, maps(second=(1, 60, 2, 3)), ["out_16", "(1, 60, 2, 3)", "at least 64 channels"]),
        (MAPS, maps(second=(1, 71, 2, 3)), ["out_16", "(1, 71, 2, 3)", "6 channels of scores"]),
        (MAPS, maps(second=(2, 70, 2, 3)), ["out_16", "(2, 70, 2, 3)", "B = 1"]),
        (MAPS, maps(second=(1, 70, 6)), ["out_16", "(1, 70, 6)", "(B, channels, H, W)"]),
        (MAPS, maps(input_hw=np.array([64, 48])), ["out_8", "(1, 70, 4, 6)", "8 × 6 cells"]),
        (MAPS, maps((1, 70, 4, 6), (1, 70, 8, 12)), ["out_16", "(1, 70, 8, 12)", "2 × 3 cells"]),
        (MAPS, maps(out_16_scale=np.ones(3)), ["out_16", "(70,)", "(3,)"]),
        (MAPS, maps(out_16_scale=np.zeros(())), ["out_16", "above 0"]),
        (MAPS, maps(out_16_zero_point=np.zeros(())), ["no out_16_scale"]),
        ({**MAPS, "anchors_per_cell": 3}, maps(), ["out_8", "3 anchors"]),
        ({**MAPS, "boxes": "out_{stride}[:62]"}, maps(), ["out_8", "bins", "62"]),
        (MAPS, {"out_8": maps()["out_8"]}, ["no array 'out_16'"]),
        ({**ROWS, "strides": [8]}, {"out": np.zeros((1, 20, 5))}, ["input_hw"]),
        (
            {**ROWS, "strides": [8, 16], "input_hw": [32, 32]},
            {"out": np.zeros((1, 21, 5))},
            ["out", "(1, 21, 5)", "N = 20"],
        ),
        (
            {**ROWS, "anchors": "priors"},
            {"out": np.zeros((1, 21, 5)), "priors": np.zeros((20, 4))},
            ["priors", "(21, 4)", "(20, 4)"],
        ),
        (
            {**ROWS, "keypoints": "out[5:]", "keypoint_shape": [5, 2]},
            {"out": np.zeros((1, 21, 20))},
            ["out", "(1, 21, 20)", "10 channels of keypoints"],
        ),
    ],
)
def test_an_array_that_does_not_fit_is_named_with_both_shapes(options, arrays, words):
    with pytest.raises(InputError) as error:
        detpost.dense(arrays, **options)
    assert all(word in str(error.value) for word in words), error.value


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({**ROWS, "boxes": "out[a:b]"}, "NAME\\[4:84\\]"),
        ({**ROWS, "box": "deltas"}, "needs priors"),
        ({**ROWS, "peaks": True}, "peaks needs strides"),
        ({**ROWS, "keypoint_scale": 2}, "no effect without keypoints"),
        ({**ROWS, "keypoints": "out[5:]"}, "keypoint_shape"),
        ({**ROWS, "quantisation": {"other": [1, 0]}}, "'other'"),
        ({**MAPS, "boxes": "out[:64]"}, "each of 2 levels"),
        ({**MAPS, "boxes": ["a", "b", "c"]}, "2 levels, but boxes has 3"),
        ({**MAPS, "box": "yolov5"}, "needs anchor_sizes"),
        ({**MAPS, "anchors_per_cell": 2**32}, "1024 anchors at most"),
        ({**MAPS, "strides": [8] * 9}, "1 to 8 levels"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, words):
    with pytest.raises(ConfigError, match=words):
        Dense(**options)


@pytest.mark.parametrize("shape", [(0, 7, 6), (2, 0, 6)])
def test_empty_input_gives_an_empty_result(device, shape):
    options = {**ROWS, "keypoints": "out[-2:]", "keypoint_shape": [1, 2]}
    got = detpost.dense({"out": np.zeros(shape, np.float32)}, **options, device=device)
    assert (got.image_count, got.keypoints.shape) == (shape[0], (0, 1, 3))


def test_a_padded_result_has_the_rows_of_the_flat_one(device):
    arrays = {"out": np.random.default_rng(0).random((1, 50, 6), np.float32)}
    padded = detpost.dense(arrays, **ROWS, padded=True, device=device)
    flat = detpost.dense(arrays, **ROWS)
    np.testing.assert_array_equal(padded.boxes[0, : padded.counts[0]], flat.boxes)
    with pytest.raises(ConfigError, match="no place for"):
        detpost.dense(arrays, **ROWS, carry={"depth": "out[5]"}, padded=True)


def test_integers_without_a_scale_and_fractions_are_warned_of():
    assert any("out_16_scale" in text for text in Dense(**MAPS).input_warnings(maps()))
    assert not Dense(**MAPS).input_warnings(maps(out_16_scale=np.array(0.1)))
    fractions = {"out": np.sort(np.random.default_rng(0).random((1, 50, 5), np.float32))}
    assert "space: unit" in Dense(**ROWS).input_warnings(fractions)[0]
    assert not Dense(**ROWS, space="unit").input_warnings(fractions)
    assert "whole" in Dense(**ROWS, labels="out[3]", space="unit").input_warnings(fractions)[0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_nan_has_the_same_bits_on_every_device(place, dtype):
    torch = torch_for(place)
    out = torch.tensor(np.array([[[0, 0, 9, 9, 1, -np.nan, np.inf, -np.nan]]], dtype), device=place)
    carried = {"keypoints": "out[5:7]", "keypoint_shape": [1, 2], "carry": {"depth": "out[7]"}}
    detections = detpost.dense({"out": out}, **ROWS, **carried, keypoint_scale=0)
    moved = detections.replace(keypoints=-detections.keypoints, boxes=-detections.boxes * np.inf)
    moved = detpost.rescale(moved, mode="stretch", input_hw=[9, 9], image_hw=[5, 5]).numpy()
    detections = detections.numpy()
    for values in (
        detections.keypoints[..., :2],
        detections.row_extras["depth"],
        moved.keypoints[..., :2],
        moved.boxes[:, :2],
    ):
        assert set(values.view(np.uint32).ravel().tolist()) == {0x7FC00000}


def test_compiled_calls_give_the_eager_results():
    torch = torch_for("cpu")
    out = torch.rand(2, 50, 7, generator=torch.Generator().manual_seed(0))
    points = {"keypoints": "out[5:]", "keypoint_shape": [1, 2]}

    def padded(out):
        return detpost.dense({"out": out}, **ROWS, padded=True).boxes

    def flat(out):
        return detpost.dense({"out": out}, **ROWS, **points).keypoints

    assert torch.equal(torch.compile(padded, backend="eager", fullgraph=True)(out), padded(out))
    assert torch.equal(torch.compile(flat, backend="eager")(out), flat(out))


@pytest.mark.parametrize(
    ("rows", "options", "remedy"),
    [
        ([50, 60, 9, 9, 0.5, 0], {"box": "corners"}, "set box to centre_size"),
        ([50, 60, 70, 80, 0.5, 0], {"box": "centre_size"}, "set box to corners"),
        (
            [50, 60, 9, 9, 0.5, 1.2],
            {"box": "centre_size", "angles": "out[5]"},
            "angle to cw_radians",
        ),
    ],
)
def test_warnings_name_the_options_of_dense(rows, options, remedy):
    stage = Dense(layout="rows", boxes="out[:4]", scores="out[4]", **options)
    (warning,) = stage.input_warnings({"out": np.float32([[rows] * 9])})
    assert remedy in warning and "box_format" not in warning
