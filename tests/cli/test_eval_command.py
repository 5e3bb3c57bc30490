"""`detpost eval` and `detpost diff` as a script meets them."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke
from labelled import crowded_scene, detections, instances, posed

from detpost.evaluate import accumulator

BOX = [10, 10, 60, 60]
SAMPLES = Path(__file__).parents[2] / "sample_data"


@pytest.fixture
def half_found(tmp_path):
    (tmp_path / "gt.json").write_text(
        json.dumps(instances([(1, n, BOX, {}) for n in (1, 2)], [1], [1, 2]))
    )
    detections([(1, 1, 0.9, BOX)]).save(tmp_path / "found.npz")
    return ["eval", tmp_path / "found.npz", "--gt", tmp_path / "gt.json"]


def test_table_and_json(half_found):
    lines = [line.split() for line in invoke(*half_found).stdout.splitlines()]
    assert ["2", "class", "2", "1", "0", *["0.0000"] * 4] in lines
    assert [line[1] for line in lines if line[:1] in (["AP"], ["APs"])] == ["0.5000", "n/a"]
    summary = json.loads(invoke(*half_found, "--json").stdout)
    assert " ".join(list(summary)[:12]) == "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl"


@pytest.mark.parametrize(
    ("gate", "status"),
    [("AP=0.5", 0), ("ap=0,4", 0), ("AP=0.51", 1), ("APs=-5", 1), ("mAP=0.1", 2), ("0.3", 2)],
)
def test_fail_under(half_found, gate, status):
    done = invoke(*half_found, "--fail-under", gate, status=status)
    assert ("AR100" in done.stdout, "failed" in done.stderr) == (status < 2, status == 1)


def test_fail_over(half_found):
    assert "over 0.4" in invoke(*half_found, "--fail-over", "AP=0.4", status=1).stderr


@pytest.mark.parametrize("metric", ["coco", "voc", "proposals"])
def test_curves(half_found, metric, tmp_path):
    invoke(*half_found, "--metric", metric, "--plot", tmp_path / "curves.svg")
    assert "recall" in (tmp_path / "curves.svg").read_text()


def test_a_chart_of_an_unknown_kind_is_refused(half_found, tmp_path):
    assert ".png" in invoke(*half_found, "--plot", tmp_path / "curves.txt", status=2).stderr


def test_poses_from_bop_csv(tmp_path):
    posed([("48/1", 1, 1, [1, 0, 0, 0, 0, 0, 1])]).save(tmp_path / "truth.npz")
    (tmp_path / "found.csv").write_text(
        "scene_id,im_id,obj_id,score,R,t,time\n48,1,1,0.9,1 0 0 0 1 0 0 0 1,0 20 1000,-1\n"
    )
    np.savetxt(tmp_path / "1.xyz", np.eye(3) / 10)
    flags = [
        "--gt",
        tmp_path / "truth.npz",
        "--models",
        tmp_path / "1.xyz",
        "--plot",
        tmp_path / "a.svg",
    ]
    summary = json.loads(invoke("eval", tmp_path / "found.csv", *flags, "--json").stdout)
    assert (summary["ADD"], summary["ADDS"]) == pytest.approx((0.02, 0.02))
    assert "ADD-S" in (tmp_path / "a.svg").read_text()


def test_diff_across_formats(tmp_path):
    result = detections([(1, 1, 0.9, BOX), (2, 3, 0.8, [5, 20, 90, 40])])
    result.save(tmp_path / "a.npz")
    result.replace(boxes=result.boxes * 2).save(tmp_path / "twice.npz")
    invoke("convert", tmp_path / "a.npz", "-o", tmp_path / "b.json")
    assert "agree" in invoke("diff", tmp_path / "a.npz", tmp_path / "b.json").stdout
    assert (
        "times 2 in" in invoke("diff", tmp_path / "b.json", tmp_path / "twice.npz", status=1).stdout
    )


def test_the_samples_truth_is_what_its_script_makes(sample_data):
    made = runpy.run_path(sample_data / "make_truth.py")["document"]()
    assert made == json.loads((sample_data / "truth.json").read_text())


@pytest.mark.parametrize("more", [[], ["--errors", "--confusion"]])
def test_raw_outputs_score_as_their_saved_result(more, tmp_path):
    raw = ["--config", "yolox_coco", SAMPLES / "yolox.npz", "--set", "yolo.iou_threshold=0.5"]
    truth = ["--gt", SAMPLES / "truth.json", "--json", *more]
    invoke("run", *raw, "-o", tmp_path / "a.npz")
    summary = json.loads(invoke("eval", *raw, *truth, "--against", tmp_path / "a.npz").stdout)
    assert summary.pop("against")["interval"] == [0, 0]
    assert summary == json.loads(invoke("eval", tmp_path / "a.npz", *truth).stdout)


def test_errors_confusion_and_difference_as_tables_and_a_picture(half_found, tmp_path):
    pytest.importorskip("matplotlib")
    detections([], [1]).save(tmp_path / "b.npz")
    more = ["--errors", "--confusion-plot", tmp_path / "c.png", "--against", tmp_path / "b.npz"]
    lines = [line.split() for line in invoke(*half_found, *more).stdout.splitlines()]
    assert ["miss", "1", "+0.5000"] in [line[:3] for line in lines]
    assert ["class", "2", "0", "0", "1"] in lines
    assert ["overall", "0.5000", "0.0000", "+0.5000", "n/a"] in lines
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("flag", ["--set=a.b=1", "--seed=0", "--score-threshold=0", "--figure=AP"])
def test_a_flag_that_would_do_nothing_is_refused(half_found, flag):
    assert "needs --" in invoke(*half_found, flag, status=2).stderr


@pytest.mark.parametrize("flag", ["--gt", "--images", "--classes", "--against", "--plot"])
def test_an_empty_path_is_refused(half_found, flag):
    assert f"'{flag}': it is empty" in invoke(*half_found, flag, "", status=2).stderr


def test_many_inputs_are_matched_batch_by_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(accumulator, "ROWS_AT_ONCE", 30)
    document, detections = crowded_scene(1, 30)
    (tmp_path / "gt.json").write_text(json.dumps(document))
    (tmp_path / "in").mkdir()
    for image in range(30):
        detections.images(image, image + 1).save(tmp_path / "in" / f"{image}.npz")
    inputs, truth = ["-c", "nms", tmp_path / "in"], ["--gt", tmp_path / "gt.json", "--json"]
    invoke("run", *inputs, "-o", tmp_path / "a.npz")
    expected = invoke("eval", tmp_path / "a.npz", *truth).stdout
    assert invoke("eval", *inputs, *truth).stdout == expected
    swept = json.loads(invoke("sweep", *inputs, *truth, "-g", "nms.iou_threshold=0.3,0.5").stdout)
    assert swept["given"]["AP"] == json.loads(expected)["AP"]


def test_many_classes_are_confused_in_a_list(tmp_path):
    objects = [(n, n, BOX, {}) for n in range(20)]
    (tmp_path / "gt.json").write_text(json.dumps(instances(objects, range(20), range(20))))
    detections([(n, 9 if n == 4 else n, 1, BOX) for n in range(20)]).save(tmp_path / "a.npz")
    printed = invoke("eval", tmp_path / "a.npz", "--gt", tmp_path / "gt.json", "--confusion").stdout
    assert "19 right, 1 in another class, 0 on the background, 0 missed" in printed
    assert printed.split()[-5:] == ["class", "4", "class", "9", "1"]
