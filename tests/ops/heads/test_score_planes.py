"""The CPU's fast ways through planes of scores and bins, against its plain ones."""

import numpy as np
import pytest

import detpost

UNLIMITED = {"iou_threshold": None, "max_detections": None}


def as_bytes(detections):
    return {name: np.asarray(array).tobytes() for name, array in detections.to_arrays().items()}


@pytest.mark.parametrize("seed", range(60))
def test_planes_with_few_hits_give_what_rows_give(device, seed):
    rng = np.random.default_rng(seed)
    width = [63, 64, 65, 200, 1030, 8200][seed % 6]
    anchors, classes = rng.choice([1, 3]), rng.choice([2, 5, 9])
    # Few values, so that scores tie with each other and with the threshold.
    values = rng.integers(-100, -60, (2, anchors, 5 + classes, 1, width))
    high = rng.random(values.shape) < rng.choice([0.002, 0.01, 0.05])
    high[..., [0, -1]] |= rng.random(values[..., :2].shape) < 0.1
    values[high] = rng.choice([7, 8, 9, 127], high.sum())
    values[:, :, :5] = rng.integers(8, 20, values[:, :, :5].shape)
    options = {"strides": [8], "anchors_per_cell": int(anchors), "box": "distances", **UNLIMITED}
    options |= {"boxes": "x[:4]", "scores": "x[5:]", "multi_label": bool(rng.integers(2))}
    options |= {"background": str(rng.choice(["none", "first", "last"])), "score_threshold": 0.5}
    if rng.integers(2):
        options["activation"] = "sigmoid"
        options |= {"objectness": "x[4]", "geometric_mean": seed % 4 == 0} if seed % 2 == 0 else {}
    dtype = ["float32", "float16", "int8", "uint8", "int16"][seed % 5]
    if dtype.startswith("float"):
        values = np.where(rng.random(values.shape) < 0.01, np.nan, values / 16)
    else:
        zero = 128 * (dtype == "uint8")
        values, options["quantisation"] = values + zero, {"x": [1 / 16, zero]}
    planes = values.astype(dtype).reshape(2, -1, 1, width)
    rows = np.ascontiguousarray(planes.transpose(0, 2, 3, 1))
    expected = detpost.dense({"x": rows}, layout="nhwc", **options, device="cpu")
    assert len(expected) or width < 100
    got = detpost.dense({"x": planes}, layout="nchw", **options, device=device)
    assert as_bytes(got) == as_bytes(expected)


@pytest.mark.parametrize("bins", [2, 16, 17, 32])
@pytest.mark.parametrize("limits", [UNLIMITED, {"max_detections": None}, {"max_detections": 20}])
def test_a_table_of_distances_gives_what_each_box_alone_does(device, bins, limits):
    """The table is for up to 32 bins, and a bin of minus infinity has no weight."""
    rng = np.random.default_rng(bins)
    logits = rng.normal(0, 20, (3, 4, bins, 9, 11)).astype(np.float32)
    logits[:, 0, 0, 0, :3] = np.nan, np.inf, -np.inf
    padded = np.concatenate([logits, np.full((3, 4, 33, 9, 11), -np.inf, np.float32)], 2)
    options = {"layout": "nchw", "strides": [8], "box": "bins", "boxes": "b", "scores": "s"}
    options |= {"multi_label": True, "device": device, **limits}
    scores = rng.random((3, 3, 9, 11), np.float32)
    got, expected = (
        detpost.dense({"b": each.reshape(3, -1, 9, 11), "s": scores}, **options)
        for each in (logits, padded)
    )
    assert len(got) >= 60 and as_bytes(got) == as_bytes(expected)
