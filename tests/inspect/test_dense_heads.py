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


def assert_recognised_as(config, arrays):
    """But for the limits, which no value shows."""
    shipped = Pipeline.from_yaml(config)
    head, rescale = shipped.stages[0], next(s for s in shipped.stages if s.name == "rescale")
    found = recognise(arrays, rescale=rescale.mode)
    assert (found.stage, found.problem) == ("dense", None)
    limits = ("score_threshold", "iou_threshold", "max_detections", "multi_label", "clip")
    limits += ("class_agnostic",)
    overrides = {f"dense.{key}": getattr(head, key) for key in limits}
    overrides |= {f"rescale.{key}": value for key, value in rescale.given.items()}
    got, expected = Pipeline.from_dict(found.config, overrides)(arrays), shipped(arrays)
    assert len(expected)
    np.testing.assert_equal(got.to_arrays(), expected.to_arrays())


@pytest.mark.parametrize(
    "network",
    [
        *(yolov8_maps, yolov5_maps, nanodet_int8, scrfd, yunet, centernet, blazeface, ssd_tflite),
        *(yolo_end_to_end_segment, yolo_end_to_end_pose),
    ],
)
def test_the_written_config_gives_what_the_shipped_one_does(network):
    assert_recognised_as(network.__name__, SIZES | network(np.random.default_rng(0)))


@pytest.mark.parametrize("name", ["yolo_segment", "yolo_pose"])
def test_so_it_does_for_the_samples(sample_data, name):
    assert_recognised_as(name, dict(np.load(sample_data / f"{name}.npz")))
