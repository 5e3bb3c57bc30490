"""Recognising the heads that need the dense stage."""

import numpy as np
import pytest

from detpost import Pipeline
from detpost.inspect.recognise import recognise

SIZES = {"input_hw": np.array([128, 160]), "image_hw": np.array([[300, 400]])}
GRIDS = {8: (16, 20), 16: (8, 10), 32: (4, 5)}


def logits(rng, *shape):
    return np.where(rng.random(shape) < 0.03, 3, rng.normal(-7, 1, shape)).astype(np.float32)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def yolov8_maps(rng):
    return {
        f"head_{at}": np.hstack([normal(rng, 1, 64, *grid), logits(rng, 1, 80, *grid)])
        for at, grid in enumerate(GRIDS.values())
    }


def yolov5_maps(rng):
    def level(grid):
        parts = normal(rng, 3, 4, *grid), logits(rng, 3, 1, *grid), normal(rng, 3, 7, *grid)
        return np.hstack(parts).reshape(1, -1, *grid)

    return {f"head_{at}": level(grid) for at, grid in enumerate(GRIDS.values())}


def nanodet_int8(rng):
    arrays = {}
    for at, grid in enumerate(GRIDS.values()):
        values = np.concatenate([logits(rng, 1, *grid, 20), normal(rng, 1, *grid, 32)], -1)
        arrays |= {f"head_{at}": np.int8(values * 8), f"head_{at}_scale": np.array(1 / 8)}
    return arrays


def levels(anchors, **makers):
    return {
        f"{name}_{stride}": make(1, anchors * height * width)
        for stride, (height, width) in GRIDS.items()
        for name, make in makers.items()
    }


def scrfd(rng):
    return levels(
        2,
        score=lambda *rows: sigmoid(logits(rng, *rows, 1)),
        bbox=lambda *rows: abs(normal(rng, *rows, 4)) * 2,
        kps=lambda *rows: normal(rng, *rows, 10),
    )


def yunet(rng):
    return levels(
        1,
        cls=lambda *rows: sigmoid(normal(rng, *rows, 1)),
        obj=lambda *rows: sigmoid(logits(rng, *rows, 1)),
        bbox=lambda *rows: normal(rng, *rows, 4),
        kps=lambda *rows: normal(rng, *rows, 10),
    )


def centernet(rng):
    sizes, offsets = 1 + 9 * abs(normal(rng, 1, 2, 32, 40)), sigmoid(normal(rng, 1, 2, 32, 40))
    return {"hm": logits(rng, 1, 5, 32, 40), "wh": sizes, "reg": offsets}


def blazeface(rng):
    arrays = {"regressors": abs(normal(rng, 1, 2304, 16)) * 9, "logits": logits(rng, 1, 2304, 1)}
    return arrays | {"input_hw": np.array([192, 192])}


def ssd_tflite(rng):
    arrays = {
        "scores": np.uint8(sigmoid(logits(rng, 1, 500, 5)) * 255),
        "scores_scale": np.array(1 / 256),
    }
    return arrays | {"deltas": normal(rng, 1, 500, 4), "anchors": rng.random((500, 4))}


def finished_rows(rng, tail):
    corners = rng.uniform(0, 60, (1, 300, 2))
    rest = sigmoid(logits(rng, 1, 300, 1)), rng.integers(0, 9, (1, 300, 1)), tail
    return np.dstack([corners, corners + 30, *rest]).astype(np.float32)


def yolo_end_to_end_segment(rng):
    rows = finished_rows(rng, normal(rng, 1, 300, 32))
    return {"output0": rows, "output1": normal(rng, 1, 32, 32, 40)}


def yolo_end_to_end_pose(rng):
    points = rng.random((1, 300, 17, 3)) * [100, 100, 1]
    return {"output0": finished_rows(rng, points.reshape(1, 300, 51))}


def centred_rows(rng, unit, *tail):
    rest = sigmoid(logits(rng, 1, 300, 1)), rng.integers(0, 9, (1, 300, 1)), *tail
    return {"output0": np.dstack([unit * rng.random((1, 300, 4)), *rest]).astype(np.float32)}


def yolo_end_to_end_obb(rng):
    return centred_rows(rng, 100, rng.uniform(-0.7, 2.3, (1, 300, 1)))


def rt_detr(rng):
    return centred_rows(rng, 1)


def yolov8_tflite(rng):
    values = np.hstack([rng.random((1, 4, 420)), sigmoid(logits(rng, 1, 9, 420))])
    factors = {"output0_scale": np.array(1 / 255), "output0_zero_point": np.array(-128)}
    return {"output0": np.int8(values * 255 - 128), **factors}


def assert_recognised_as(config, arrays):
    """But for the limits, which no value shows."""
    shipped = Pipeline.from_yaml(config)
    head, rescale = shipped.stages[0], next(s for s in shipped.stages if s.name == "rescale")
    guessed = recognise(arrays, rescale=rescale.mode)
    assert (guessed.stage, guessed.problem) == ("dense", None)
    limits = ("score_threshold", "iou_threshold", "max_detections", "multi_label", "clip")
    limits += ("class_agnostic",)
    overrides = {f"dense.{key}": getattr(head, key) for key in limits}
    overrides |= {f"rescale.{key}": value for key, value in rescale.given.items()}
    got, expected = Pipeline.from_dict(guessed.config, overrides)(arrays), shipped(arrays)
    assert len(expected)
    np.testing.assert_equal(got.to_arrays(), expected.to_arrays())


@pytest.mark.parametrize(
    "network",
    [
        *(yolov8_maps, yolov5_maps, nanodet_int8, scrfd, yunet, centernet, blazeface, ssd_tflite),
        *(yolo_end_to_end_segment, yolo_end_to_end_pose, yolo_end_to_end_obb),
        *(rt_detr, yolov8_tflite),
    ],
)
def test_the_written_config_gives_what_the_shipped_one_does(network):
    assert_recognised_as(network.__name__, SIZES | network(np.random.default_rng(0)))


@pytest.mark.parametrize("name", ["yolo_segment", "yolo_pose"])
def test_so_it_does_for_the_samples(sample_data, name):
    assert_recognised_as(name, dict(np.load(sample_data / f"{name}.npz")))


def test_fractions_in_rows_are_queries_or_have_an_objectness():
    rng = np.random.default_rng(0)
    rows = np.dstack([rng.random((1, 3000, 4)), sigmoid(logits(rng, 1, 3000, 9))])
    queries = recognise({"out": rows[:, :300]} | SIZES).config["stages"]
    assert queries[0]["dense"]["iou_threshold"] is None and "rescale" in queries[1]
    rows[..., 5] = 0.9
    (cells,) = recognise({"out": rows} | SIZES).config["stages"]  # Its letterbox is unknown.
    assert (cells["dense"]["objectness"], cells["dense"]["scores"]) == ("out[4]", "out[5:]")


@pytest.mark.parametrize("batch", [(), (1,)])
@pytest.mark.parametrize(
    ("config", "role", "shape"),
    [("mask_rcnn", "box_masks", (3, 28, 28)), ("top_down_pose", "heat_maps", (17, 64, 48))],
)
def test_maps_of_finished_boxes(config, role, shape, batch):
    rng = np.random.default_rng(0)
    corners, maps = rng.uniform(0, 60, (*batch, 5, 2)), normal(rng, *batch, 5, *shape)
    arrays = {"boxes": np.concatenate([corners, corners + 50], -1), "image_hw": SIZES["image_hw"]}
    arrays |= {"scores": rng.random((*batch, 5)), "labels": rng.integers(0, 3, (*batch, 5))}
    arrays |= {"image_shape": np.array([[120, 160]])}
    guessed = recognise(arrays | {"output3": maps})
    assert (guessed.problem, guessed.config["inputs"]) == (None, {role: "output3"})
    got = Pipeline.from_dict(guessed.config)(arrays | {"output3": maps})
    expected = Pipeline.from_yaml(config)(arrays | {role: maps})
    np.testing.assert_equal(got.to_arrays(), expected.to_arrays())


def test_masks_that_span_the_image_are_not_taken_for_those_of_boxes():
    arrays = {"boxes": np.float32([[0, 0, 9, 9]] * 2), "scores": np.float32([0.5, 0.4])}
    guessed = recognise(arrays | {"masks": np.zeros((2, 1, 96, 96)), "input_hw": np.full(2, 96)})
    assert guessed.summary == "decoded boxes"


def test_a_detr_with_a_mask_for_each_query():
    rng = np.random.default_rng(0)
    arrays = {"logits": logits(rng, 1, 20, 9), "pred_boxes": rng.random((1, 20, 4))}
    arrays |= SIZES | {"pred_masks": normal(rng, 1, 20, 32, 40)}
    detections = Pipeline.from_dict(recognise(arrays).config)(arrays)
    assert detections.bitmaps().shape == (100, 300, 400)
