"""3D boxes from the dense head, against CenterPoint's formulas on simulated maps."""

import numpy as np
import pytest
import reference
from commandline import invoke

import detpost
from detpost.errors import ConfigError, InputError
from detpost.sweep.grid import expand

CHANNELS = {"heatmap": 3, "reg": 2, "height": 1, "dim": 3, "rot": 2, "vel": 2}
OPTIONS = {
    **{"layout": "nchw", "strides": [0.32], "origin": [-3, 7.5], "grid_offset": 0},
    **{"scores": "heatmap", "boxes": "reg", "elevations": "height", "sizes": "dim"},
    **{"angles": "rot", "box": "deltas", "activation": "sigmoid", "multi_label": True},
    **{"score_threshold": 0.6, "pre_nms_top_n": 400, "max_detections": None},
}


def maps(images=2):
    rng = np.random.default_rng(0)
    return {
        name: rng.standard_normal((images, n, 20, 27), np.float32) for name, n in CHANNELS.items()
    }


def decoded(arrays, step=0.32, origin=(-3, 7.5)):
    """(B, cells, 7)."""
    reg, height, dim, rot = (arrays[name].astype(float) for name in ("reg", "height", "dim", "rot"))
    line, column = np.indices(reg.shape[2:])
    x, y = (column + reg[:, 0]) * step + origin[0], (line + reg[:, 1]) * step + origin[1]
    columns = [x, y, height[:, 0], *np.exp(dim).swapaxes(0, 1), np.arctan2(rot[:, 0], rot[:, 1])]
    return np.stack(columns, axis=-1).reshape(len(reg), -1, 7)


def test_boxes_scores_and_velocities(device):
    arrays = maps()
    arrays["rot"][0, :, 0, :9] = np.indices((3, 3)).reshape(2, 9) - 1  # the axes, and the origin
    arrays["heatmap"][0, 0, 0, :9] = 5
    options = {**OPTIONS, "iou_threshold": None, "carry": {"velocity": "vel"}}
    result = detpost.dense(arrays, device=device, **options)
    assert (result.box_format, result.space, result.image_shape) == ("box3d", "unknown", None)
    at = result.image_index, result.source_index
    np.testing.assert_allclose(result.boxes, decoded(arrays)[at], rtol=1e-6, atol=2e-6)
    assert (result.row_extras["velocity"] == arrays["vel"].reshape(2, 2, -1)[at[0], :, at[1]]).all()
    for image, heat in enumerate(arrays["heatmap"]):
        order = reference.rank(
            reference.activate(heat.reshape(3, -1).T.ravel(), "sigmoid"), 0.6, 400
        )
        own = result.image_index == image
        assert (result.source_index * 3 + result.labels)[own].tolist() == order.tolist()
    assert result.boxes.tobytes() == detpost.dense(arrays, device="cpu", **options).boxes.tobytes()


@pytest.mark.parametrize(
    "rules",
    [
        {"iou_threshold": 0.2},
        {"compare": "footprint", "iou_threshold": 0.2, "class_agnostic": True},
        {"compare": "distance", "radius": 1, "class_radii": {2: 2}},
    ],
    ids=str,
)
def test_suppression_is_that_of_nms(device, rules):
    everything = detpost.dense(maps(), iou_threshold=None, device="cpu", **OPTIONS)
    expected = detpost.suppress(everything, device="cpu", **rules)
    result = detpost.dense(maps(), device=device, **OPTIONS, **rules)
    assert result.boxes.tobytes() == expected.boxes.tobytes() and len(result) < len(everything)
    padded = detpost.dense(
        maps(), padded=True, device=device, **{**OPTIONS, "max_detections": 9}, **rules
    )
    assert padded.boxes[0].tobytes() == expected.boxes[:9].tobytes()


def test_other_conventions_and_values_that_are_not_finite(device):
    arrays = maps(1)
    options = {**OPTIONS, "iou_threshold": None, "pre_nms_top_n": None, "device": device}
    expected = detpost.dense(arrays, **options)
    other = {**arrays, "rot": arrays["rot"][:, ::-1], "dim": np.exp(arrays["dim"])}
    other = {name: array.transpose(0, 2, 3, 1) for name, array in other.items()}
    changes = {"layout": "nhwc", "cosine_first": True, "box": "centre_size"}
    np.testing.assert_allclose(
        detpost.dense(other, **options | changes).boxes, expected.boxes, 1e-6
    )
    for name in ("reg", "height", "dim", "rot"):
        damaged = {**arrays, name: arrays[name].copy()}
        damaged[name][0, -1, 0] = np.nan
        rows = detpost.dense(damaged, **options).source_index
        assert rows.tolist() == expected.source_index[expected.source_index >= 27].tolist()


def test_the_shipped_config(in_tmp_path):
    arrays = maps()
    arrays["height"][:, :, :5] = 11
    np.savez("sweep.npz", **arrays)
    assert (
        "arning"
        not in invoke("run", "--config", "centerpoint", "sweep.npz", "-o", "out.npz").stderr
    )
    result = detpost.load("out.npz")
    expected = decoded(arrays, 0.8, (-51.2, -51.2))[result.image_index, result.source_index]
    np.testing.assert_allclose(result.boxes, expected, atol=1e-5)
    assert 80 < len(result) < 2 * 83 and result.boxes[:, 2].max() < 10
    assert (result.space, result.row_extras["velocity"].shape) == ("unknown", (len(result), 2))


def test_a_sweep_moves_the_comparison_to_the_stage_that_it_tries():
    rules = {"compare": "distance", "radius": 1}
    (setting,) = expand(detpost.Pipeline([{"dense": OPTIONS | rules}]), {"stage": ["soft_nms"]})[
        -1:
    ]
    everything = detpost.dense(maps(), iou_threshold=None, **OPTIONS)
    expected = detpost.soft_nms(everything, **rules)
    assert setting.pipeline(maps()).scores.tolist() == expected.scores.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"origin": None}, "3D boxes need origin"),
        ({"elevations": None}, "origin has no effect without elevations"),
        ({"y_first": True}, "y_first is not for 3D boxes"),
        ({"box": "distances"}, "deltas if sizes are logarithms"),
        ({"layout": "rows"}, "one level of maps"),
        ({"sizes": "vel"}, "3 channels of sizes"),
        ({"angles": "height"}, "2 channels of angles"),
        ({"compare": "distance"}, "needs a radius"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises((ConfigError, InputError), match=message):
        detpost.dense(maps(), **OPTIONS | changes)
