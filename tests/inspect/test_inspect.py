"""`detpost inspect`, and recognising heads by their arrays."""

import json

import numpy as np
import pytest
from commandline import invoke
from torch_calls import arrays_for, boxes, normal, rotated, uniform

import detpost
from detpost.inspect.recognise import recognise

SAMPLES = {
    "rpn": "proposals",
    "rpn_fpn": "proposals",
    "ssd": "ssd",
    "yolox": "yolo",
    "detr": "detr",
    "poses": "hough",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_written_config_runs_without_a_warning(sample_data, tmp_path, name):
    file, config = sample_data / f"{name}.npz", tmp_path / "config.yaml"
    record = json.loads(invoke("inspect", file, "--json", "-o", config).stdout)
    assert record["stage"] == SAMPLES[name] and "# Guess: " in config.read_text()
    done = invoke("run", "--config", config, file, "-o", tmp_path / "found.npz")
    assert "warning" not in done.stderr
    assert len(detpost.load(tmp_path / "found.npz")) == record["detections"] > 0
    assert "a finished result" in invoke("inspect", tmp_path / "found.npz").stdout


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("order", [1, -1])
def test_shapes_and_values_suffice_without_names(sample_data, name, order):
    arrays = dict(np.load(sample_data / f"{name}.npz"))
    named = recognise(arrays)
    unnamed = ("scores", "deltas", "anchors", "cls", "loc", "pred", "logits", "label", "vertex")
    renamed = {
        f"arr_{at}" if key.startswith(unnamed) else key: array
        for at, (key, array) in enumerate(list(arrays.items())[::order])
    }
    found = recognise(renamed)
    assert (found.config["stages"], found.problem) == (named.config["stages"], None)
    assert found.detections == named.detections


def test_every_single_yolox_image_is_known_as_such(sample_data):
    for pred in np.load(sample_data / "yolox.npz")["pred"]:
        assert recognise({"arr_0": pred}).config["stages"][0]["yolo"]["variant"] == "yolox"


def made_inputs():
    rng = np.random.default_rng(0)
    xywh, rare = 1 + uniform(rng, 1, 300, 4) * 200, uniform(rng, 1, 300, 10) ** 20

    def table(*parts):
        return {"output0": np.concatenate(parts, -1)}

    def transposed(*parts):
        return {"output0": np.concatenate(parts, -1).swapaxes(1, 2)}

    def head(name, *names):
        return dict(zip([*names, "image_shape"], arrays_for(name), strict=True))

    corners, score = boxes(rng, 1, 300), uniform(rng, 1, 300, 1)
    labels, one_hot = (score * 9).round(), np.eye(30, 7)[rng.integers(30, size=(1, 300))] * score
    offsets = uniform(rng, 1, 336, 2)  # a 128-pixel YOLOX on large objects: no log is negative
    radians = rotated(rng, 50) / [1, 1, 1, 1, 60]
    sizes = np.c_[uniform(rng, 50, 2) * 99, uniform(rng, 50, 2) * 9]
    queries = {"a": normal(rng, 1, 300, 9) - 4, "b": uniform(rng, 1, 300, 4)}
    rows = {"cls": normal(rng, 1, 300, 7), "reg": normal(rng, 1, 300, 4), "priors": corners[0]}
    return [
        (table(xywh, rare), "yolo", {"variant": "v5"}),
        (table(offsets, offsets + 1, uniform(rng, 1, 336, 11)), "yolo", {"variant": "yolox"}),
        (transposed(xywh, rare), "yolo", {"variant": "v8"}),
        (transposed(xywh, rare, normal(rng, 1, 300, 32)), "yolo", {"class_count": 10}),
        (transposed(xywh, rare, score * 3 - 0.7), "yolo", {"variant": "obb"}),
        (table(xywh, one_hot), "yolo", {"variant": "v8", "channels_first": False}),
        (table(xywh, one_hot[..., :1]), "yolo", {"variant": "v8", "channels_first": False}),
        ({"dets": np.c_[corners[0], score[0], labels[0]]}, "nms", {"box_format": "xyxy"}),
        (table(corners, score, labels), "end_to_end", {}),
        ({"boxes": corners, "conf": rare}, "nms", {"box_format": "xyxy"}),
        ({"bbox": sizes, "score": uniform(rng, 50)}, "nms", {"box_format": "xywh"}),
        ({"boxes": radians, "scores": uniform(rng, 50)}, "nms", {"angle": "cw_radians"}),
        (queries, "detr", {"activation": "sigmoid", "no_object": False}),
        (rows, "retinanet", {"activation": "sigmoid"}),
        (head("retinanet", "cls3", "cls4", "reg3", "reg4"), "proposals", {"activation": "softmax"}),
        (head("fcos", "cls3", "cls4", "reg3", "reg4", "a", "b"), "fcos", {"strides": [8, 16]}),
        (head("box_head", "a", "b", "c"), "box_head", {"activation": "softmax"}),
    ]


@pytest.mark.parametrize(("arrays", "stage", "options"), made_inputs())
def test_each_family_is_recognised(arrays, stage, options):
    found = recognise(arrays)
    assert (found.stage, found.problem) == (stage, None) and found.detections
    assert options.items() <= found.config["stages"][0][stage].items()


ROWS = {"box": [[5, 6, 50, 70], [90, 20, 140, 60]], "score": [[0.9], [0.4]], "label": [[3], [0]]}


@pytest.mark.parametrize(
    ("order", "padding", "axes"),
    [
        ("box score label", 0, 3),
        ("box score label", 0, 2),
        ("label score box", -1, 3),
        ("image box label score", None, 2),
        ("image label score box", -1, 4),
    ],
)
def test_finished_rows_are_read_in_their_order_without_padding(order, padding, axes):
    rows = np.hstack([{**ROWS, "image": [[0], [0]]}[part] for part in order.split()])
    if padding is not None:
        rows = np.pad(rows, [(0, 98), (0, 0)], constant_values=padding)
    arrays = {"output": np.array(rows, np.float32, ndmin=axes)}
    found = detpost.Pipeline.from_dict(recognise(arrays).config)(arrays)
    assert (found.boxes.tolist(), found.labels.tolist()) == (ROWS["box"], [3, 0])


@pytest.mark.parametrize("names", [["num_dets", "det_boxes", "det_classes", "det_scores"], "abcd"])
def test_rows_past_their_count_are_left_out(names):
    parts = [np.float32([ROWS[part]] * 2) for part in ("box", "label", "score")]
    values = np.int32([[2], [1]]), parts[0], parts[1][..., 0], parts[2][..., 0]
    arrays = dict(zip(names, values, strict=True))
    found = detpost.Pipeline.from_dict(recognise(arrays).config)(arrays)
    assert (found.image_index.tolist(), found.labels.tolist()) == ([0, 0, 1], [3, 0, 3])


def test_a_head_that_does_not_fit_is_not_named(tmp_path):
    rng = np.random.default_rng(0)
    levels = {f"cls{n}": uniform(rng, 1, n, 20) for n in (400, 100)}
    levels |= {f"dis{n}": normal(rng, 1, n, 28) for n in (400, 100)}
    offsets = {"a": normal(rng, 1, 900, 16) * 9, "b": normal(rng, 1, 900, 1) - 9}
    cells = {"out": np.concatenate([normal(rng, 1, 500, 4) / 9, uniform(rng, 1, 500, 6)], -1)}
    assert [recognise(arrays) for arrays in (levels, offsets, cells)] == [None] * 3
    np.savez(tmp_path / "a.npz", **cells)
    printed = invoke("inspect", tmp_path / "a.npz").stdout
    assert "unknown" in printed and "500 rows" in printed


@pytest.mark.parametrize(
    ("box_format", "box", "expected"),
    [
        ("cxcywh", [50, 50, 10, 10], [45, 45, 55, 55]),
        ("xywh", [1, 1, 5, 5], [1, 1, 6, 6]),
        ("box3d", [1, 2, 3, 4, 5, 6, 0.5], [1, 2, 3, 4, 5, 6, 0.5]),
    ],
)
def test_a_stated_box_format_is_not_guessed(box_format, box, expected):
    arrays = {"boxes": np.float32([box]), "scores": np.ones(1), "box_format": np.array(box_format)}
    assert detpost.Pipeline.from_dict(recognise(arrays).config)(arrays).boxes.tolist() == [expected]


def test_a_letterbox_is_not_guessed_from_nothing(sample_data):
    arrays = np.load(sample_data / "yolox.npz")
    found = recognise({"pred": arrays["pred"], "image_hw": arrays["image_hw"]})
    assert len(found.config["stages"]) == 1 and "Add a rescale stage" in found.to_yaml()


def test_any_arrays_get_an_answer():
    rng = np.random.default_rng(0)
    names = ["scores", "deltas", "anchors", "boxes", "pred", "a", "b", "strides", "input_hw"]
    names += ["proposals", "image_hw", "category_ids", "image_shape"]
    for _ in range(1500):
        arrays = {}
        for name in rng.choice(names, rng.integers(1, 5), replace=False):
            shape = rng.choice(
                [0, 1, 4, 5, 8, 24], rng.integers(5), p=[0.02, 0.28, 0.3, *[0.4 / 3] * 3]
            )
            values = rng.normal(size=shape) * rng.choice([1, 1, 1, 100, 0, np.nan])
            with np.errstate(invalid="ignore"):
                arrays[str(name)] = np.asarray(values).astype(rng.choice(list("ffffdeiU")))
        found = recognise(arrays)
        assert found is None or (found.problem is None) != (found.detections is None)


def test_arrays_are_listed_with_their_finite_range(tmp_path):
    arrays = {"a\x1b[2J": np.float16([[-2, np.nan, 3.5, np.inf]]), "b": ["x"], "c": np.zeros(0)}
    np.savez(tmp_path / "odd.npz", **arrays)
    lines = [line.split() for line in invoke("inspect", tmp_path / "odd.npz").stdout.splitlines()]
    assert lines[2] == ["a\\x1b[2J", "(1,", "4)", "float16", "-2", "3.5", "2"]
    assert lines[3] == ["b", "(1,)", "text", "0"] and "unknown:" in lines[-1]
    done = invoke("inspect", tmp_path / "odd.npz", "-o", tmp_path / "c.yaml", status=1)
    assert "no config" in done.stderr and not (tmp_path / "c.yaml").exists()


def test_what_is_missing_is_named_and_may_come_with_the_file(sample_data, tmp_path):
    arrays = dict(np.load(sample_data / "rpn.npz"))
    np.savez(tmp_path / "sizes.npz", im_shape=arrays.pop("im_shape"))
    np.savez(tmp_path / "a.npz", **arrays)
    assert "image_shape" in invoke("inspect", tmp_path / "a.npz", "-o", "-", status=1).stderr
    done = invoke("inspect", tmp_path, "--with", tmp_path / "sizes.npz", "-o", "-")
    assert done.stdout.startswith("# Made for") and "proposals:" in done.stdout


def test_no_file_is_replaced_by_accident(sample_data, tmp_path):
    file, config = tmp_path / "detr.npz", tmp_path / "mine.yaml"
    file.write_bytes((sample_data / "detr.npz").read_bytes())
    config.write_text("mine")
    assert "--force" in invoke("inspect", file, "-o", config, status=2).stderr
    assert "replace the input" in invoke("inspect", file, "-o", file, "--force", status=2).stderr
    assert config.read_text() == "mine"


def test_a_folder_shows_its_first_file_unless_asked(sample_data):
    done = invoke("inspect", sample_data, "--json")
    assert len(done.stdout.splitlines()) == 1 and "--all" in done.stderr
    assert len(invoke("inspect", sample_data, "--json", "--all").stdout.splitlines()) >= 6


def test_a_coco_data_set_is_truth_and_its_results_are_not(sample_data, tmp_path):
    assert "ground truth" in invoke("inspect", sample_data / "truth.json").stdout
    invoke("run", "-c", "yolox_coco", sample_data / "yolox.npz", "-o", tmp_path / "found.json")
    assert "a finished result" in invoke("inspect", tmp_path / "found.json").stdout


def test_ground_truth_is_known_as_such(tmp_path):
    (tmp_path / "P1.txt").write_text("gsd:0.1\n0 0 9 0 9 9 0 9 ship 0\n")
    assert "ground truth" in invoke("inspect", tmp_path / "P1.txt").stdout
    (tmp_path / "notes.txt").write_text("some words\n")
    assert "notes.txt" in invoke("inspect", tmp_path / "notes.txt", status=1).stderr
