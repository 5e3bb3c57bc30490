"""What a newcomer gets wrong, and what the command line then says."""

import json
from pathlib import Path

import numpy as np
import pytest
from commandline import crowd, invoke

import detpost

BOXES, SCORES = crowd(0).values()
SIZES = np.hstack([BOXES[:, :2], BOXES[:, 2:] - BOXES[:, :2]])

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def write_table(name, header, numbers):
    rows = (",".join(map(str, [1, 1, *row])) for row in numbers.tolist())
    Path(name).write_text("\n".join([f"image_id,label,{header}", *rows]))


def write_coco(name, boxes):
    rows = [{"image_id": 1, "category_id": 1, "bbox": box, "score": 0.5} for box in boxes.tolist()]
    Path(name).write_text(json.dumps(rows))


@pytest.mark.parametrize("command", ["nms", "convert"])
@pytest.mark.parametrize(
    ("header", "right", "wrong", "fix"),
    [
        ("x1,y1,x2,y2", BOXES, SIZES, "name the columns x, y, w, h"),
        ("x,y,w,h", SIZES, BOXES, "name the columns x1, y1, x2, y2"),
        ("cx,cy,w,h,angle", np.c_[SIZES, 90 * SCORES], np.c_[SIZES, SCORES], "radians"),
    ],
)
def test_a_table_whose_numbers_belie_its_header(command, header, right, wrong, fix):
    write_table("right.csv", header, right)
    write_table("wrong.csv", header, wrong)
    assert "warning" not in invoke(command, "right.csv").stderr
    said = invoke(command, "wrong.csv").stderr
    assert said.startswith("warning: wrong.csv: ") and fix in said


def test_coco_results_with_corners_or_fractions():
    write_table("truth.csv", "x1,y1,x2,y2", BOXES)
    for name, boxes in {"right": SIZES, "corners": BOXES, "unit": SIZES / 140}.items():
        write_coco(f"{name}.json", boxes)
    assert invoke("eval", "right.json", "--gt", "truth.csv").stderr == ""
    assert "as corners would" in invoke("eval", "corners.json", "--gt", "truth.csv").stderr
    assert "look like 0..1" in invoke("eval", "unit.json", "--gt", "truth.csv").stderr


def test_box_format_on_a_result_is_not_ignored_in_silence():
    write_coco("a.json", SIZES)
    assert "box_format has no effect" in invoke("nms", "a.json", "--box-format", "cxcywh").stderr
    assert "warning" not in invoke("nms", "a.json", "--box-format", "xyxy").stderr


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("conf", "scores"), ("Score", "scores"), ("label", "labels"), ("pred_classes", "labels")],
)
def test_an_array_named_almost_like_an_input(name, wanted):
    np.savez("a.npz", boxes=BOXES, **{name: np.arange(len(BOXES))})
    assert f"--set inputs.{wanted}={name}" in invoke("nms", "a.npz").stderr
    for setting in (f"inputs.{wanted}={name}", f"extras.{name}=row"):
        assert "warning" not in invoke("nms", "a.npz", "--set", setting).stderr


def test_raw_yolox_rows_read_as_v5(sample_data):
    said = invoke("run", "-c", "yolov5", sample_data / "yolox.npz").stderr
    assert "set variant to yolox" in said


@pytest.mark.parametrize(
    "command",
    [
        ["eval", "a.npz", "--gt", "b.npz"],
        ["diff", "a.npz", "a.npz"],
        ["draw", "a.npz", "-o", "out.png"],
        ["convert", "a.npz", "-o", "out.csv"],
        ["iou", "a.npz", "-o", "out.npy"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_counts_values_that_are_not_finite(command):
    np.savez("a.npz", boxes=[[0, 0, np.inf, 9], [0, 0, 9, 9]], scores=[0.9, 0.8], image_ids=[1])
    np.savez("b.npz", boxes=[[0, 0, 9, 9]], image_ids=[1])
    assert "a.npz: boxes has 1 NaN or infinite" in invoke(*command, "--strict", status=1).stderr
    assert not list(Path().glob("out.*"))
    (warning,) = [line for line in invoke(*command).stderr.splitlines() if "warning" in line]
    assert "a.npz: boxes has 1 NaN or infinite value." in warning


def test_eval_leaves_out_boxes_that_are_not_finite():
    np.savez("a.npz", boxes=[[0, 0, np.inf, 9], [0, 0, 9, 9]], scores=[0.9, 0.8], image_ids=[1])
    np.savez("b.npz", boxes=[[0, 0, 9, 9]], image_ids=[1])
    score = json.loads(invoke("eval", "a.npz", "--gt", "b.npz", "--json").stdout)
    assert score["AP"] == pytest.approx(1) and score["AR1"] == 1


def test_convert_carries_the_other_arrays_of_a_plain_file():
    np.savez("a.npz", boxes=BOXES, scores=SCORES, track=np.arange(50), image_hw=[200, 300])
    invoke("convert", "a.npz", "-o", "b.npz")
    detections = detpost.load("b.npz")
    np.testing.assert_array_equal(BOXES[detections.row_extras["track"]], detections.boxes)
    assert detections.image_extras["image_hw"].tolist() == [[200, 300]]


def test_images_lists_the_empty_images_of_a_table_of_truth():
    Path("truth.csv").write_text("image_id,x1,y1,x2,y2\n1,0,0,9,9")
    Path("a.csv").write_text("image_id,score,x1,y1,x2,y2\n1,0.5,0,0,9,9\n2,0.9,0,0,9,9")
    Path("images.csv").write_text("id\n1\n2")
    command = ["eval", "a.csv", "--gt", "truth.csv", "--json"]
    assert "not in the ground truth: 2." in invoke(*command, status=1).stderr
    score = json.loads(invoke(*command, "--images", "images.csv").stdout)
    assert score["AP"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("rows", "x2"),
    [
        ("950;20;1.200;80", None),
        ("950;20,5;1.200;80", 1200),
        ("1;0;1.200;80", 1.2),
        ("1;100;1.200;1080", 1.2),
        ("1.000;2.000;3.000;4.000", 3),
        ("0.5;100;1.200;200", 1.2),
    ],
)
def test_a_point_that_may_separate_thousands(rows, x2):
    Path("a.csv").write_text(f"x1;y1;x2;y2\n{rows}")
    done = invoke("convert", "a.csv", status=0 if x2 else 1)
    if x2:
        assert json.loads(done.stdout)["box"][2] == x2
    else:
        assert "line 2: the point in '1.200' may mark decimals or thousands" in done.stderr


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("id;width;height\na;3.000;2.000", "the point in '2.000' may mark"),
        ("id;width\na;640", "a width but no height"),
    ],
)
def test_image_sizes_that_cannot_be_trusted(table, problem):
    np.savez("a.npz", boxes=BOXES)
    Path("images.csv").write_text(table)
    assert problem in invoke("nms", "a.npz", "--images", "images.csv", status=1).stderr


def test_the_start_of_a_name_suggests_the_whole():
    assert "--iou-threshold" in invoke("nms", "a.npz", "--iou", "0.5", status=2).stderr
    assert "'yolox_coco'" in invoke("run", "-c", "yolox", "a.npz", status=2).stderr


def test_a_nameless_common_array_takes_the_name_of_its_file(sample_data):
    arrays = dict(np.load(sample_data / "rpn.npz"))
    np.save("anchors.npy", arrays.pop("anchors"))
    np.save("variances.npy", np.ones(4))
    np.savez("a.npz", **arrays)
    apart = invoke("proposals", "a.npz", "--with", "anchors.npy", "--with", "variances.npy")
    assert apart.stdout == invoke("proposals", sample_data / "rpn.npz").stdout


def test_a_batch_where_rows_are_wanted_names_its_file():
    np.savez("a.npz", boxes=np.stack([BOXES, BOXES]))
    assert "a.npz: iou: boxes must have shape" in invoke("iou", "a.npz", status=1).stderr
    assert "through `detpost nms` first" in invoke("convert", "a.npz", status=1).stderr


def test_a_refused_run_makes_no_folder():
    invoke("nms", "one/a.npz", "two/a.npz", "-o", "out/", status=1)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("label", "status", "said"),
    [
        ("n/a", 1, "line 3: label must be a number, got 'n/a'"),
        ("#DIV/0!", 1, "line 3: label must be a number"),
        ("about 3", 0, "words such as 'about 3', so all are read as class names"),
    ],
)
def test_one_word_among_numbered_labels(label, status, said):
    Path("a.csv").write_text(f"label,x1,y1,x2,y2\n7,0,0,9,9\n{label},0,0,9,9")
    assert said in invoke("convert", "a.csv", status=status).stderr


def test_truth_that_is_empty_or_has_corners():
    write_coco("a.json", SIZES)
    write_coco("corners.json", BOXES)
    for annotations, said in (
        ([], "has no objects"),
        (json.loads(Path("corners.json").read_text()), "every true bbox looks like x1"),
    ):
        data = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": annotations}
        Path("truth.json").write_text(json.dumps(data))
        assert said in invoke("eval", "a.json", "--gt", "truth.json").stderr


def test_scores_and_boxes_on_another_scale():
    pred = np.c_[SIZES, SCORES, SCORES[::-1]].T
    cases = {
        "": pred,
        "quantised": (pred * [[1], [1], [1], [1], [255], [255]]).astype(np.uint8),
        "class_count": np.r_[pred, SIZES.T],
        "0..1": pred / [[140], [140], [140], [140], [1], [1]],
    }
    for cause, array in cases.items():
        np.save("a.npy", array)
        said = invoke("run", "-c", "yolov8", "a.npy", "--quiet").stderr
        assert cause in said and said.count("warning") == bool(cause)
    np.savez("votes.npz", boxes=BOXES, scores=(100 * SCORES).astype(int))
    assert "warning" not in invoke("nms", "votes.npz", "--score-threshold", 50).stderr
    assert "integers" in invoke("nms", "votes.npz", "--score-threshold", 0.5).stderr


@pytest.mark.parametrize("command", ["nms", "convert"])
def test_ids_in_image_index(command):
    np.savez("ids.npz", boxes=BOXES[:3], image_index=[139, 139, 285])
    np.savez("rows.npz", boxes=BOXES[:3], image_index=[1, 1, 7])
    assert "if these are ids" in invoke(command, "ids.npz").stderr
    assert "warning" not in invoke(command, "rows.npz").stderr
