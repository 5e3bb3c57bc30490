"""`detpost convert`, and the formats as the other commands meet them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke, write_crowds
from made_files import RECORD_FILES
from made_results import assert_same, made_poses, made_result

import detpost

IMAGES = {"images": [{"id": 5, "file_name": "005.jpg", "width": 200, "height": 100}]}
RESULT = {"image_id": 5, "category_id": 2, "bbox": [25.0, 25.0, 50.0, 50.0], "score": 0.5}

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_through_a_pipe_and_back():
    detections = made_result(per_image=(3, 1, 2))
    detections.save("a.npz")
    invoke("convert", "-", "-o", "b.npz", stdin=invoke("convert", "a.npz").stdout)
    assert_same(detpost.load("b.npz"), detections)


@pytest.mark.parametrize("output", ["all.npz", "all.json", "all.jsonl", "all.csv"])
def test_merged_shards_are_the_single_run_in_any_order_of_inputs(output):
    inputs = write_crowds(Path("in"), 5)[::-1]
    invoke("nms", *inputs, "-o", output)
    for shard in (1, 2):
        invoke("nms", *inputs, "-o", "parts/", "--shard", f"{shard}/2")
        warned = "lacks 3 of its run's 5" in invoke("convert", "parts", "-o", f"m/{output}").stderr
        assert warned == (shard == 1)
    assert Path("m", output).read_bytes() == Path(output).read_bytes()


def test_a_folder_gets_a_result_for_each_input():
    made_result([1], [2]).save("a.npz")
    made_result([2], [1]).save("b.npz")
    invoke("convert", "a.npz", "b.npz", "-o", "out/", "--format", "coco")
    lengths = {path.name: len(json.loads(path.read_text())) for path in Path("out").iterdir()}
    assert lengths == {"a.json": 2, "b.json": 1}


def test_images_take_coco_to_yolo_and_back():
    Path("images.json").write_text(json.dumps(IMAGES))
    Path("a.json").write_text(json.dumps([RESULT]))
    invoke("convert", "a.json", "--images", "images.json", "-o", "labels/", "--format", "yolo")
    assert Path("labels/005.txt").read_text() == "2 0.25 0.5 0.25 0.5 0.5\n"
    assert "unit space" in invoke("convert", "labels", "-o", "b.json", status=1).stderr
    invoke("convert", "labels", "--images", "images.json", "-o", "b.json")
    assert json.loads(Path("b.json").read_text()) == [RESULT]


def test_a_networks_unit_boxes_are_not_stretched_by_guess():
    Path("images.json").write_text(json.dumps(IMAGES))
    made_result([5], [1], space="unit").save("a.npz")
    done = invoke("convert", "a.npz", "--images", "images.json", "-o", "b.json", status=1)
    assert "rescale" in done.stderr and not Path("b.json").exists()


@pytest.mark.parametrize("output", ["out/a.csv", "out/"])
@pytest.mark.parametrize("command", ["convert", "nms"])
def test_bop_asks_for_a_flag_without_rotations(command, output):
    made_poses(has_rotation=False).save("a.npz")
    arguments = (command, "a.npz", "-o", output, "--format", "bop")
    assert "--identity-rotations" in invoke(*arguments, status=1).stderr
    invoke(*arguments, "--identity-rotations")
    assert Path("out/a.csv").read_text().startswith("scene_id,im_id,obj_id,score,R,t,time\n48,1,")


def test_inputs_are_not_replaced_nor_images_repeated():
    made_result().save("a.npz")
    shutil.copy("a.npz", "b.npz")
    for output in ("a.npz", "./"):
        assert "would replace" in invoke("convert", "a.npz", "-o", output, status=2).stderr
    done = invoke("convert", "a.npz", "b.npz", "-o", "c.npz", status=1)
    assert "b.npz: the image id '5001' is also in a.npz" in done.stderr
    assert not Path("c.npz").exists()


def test_raw_outputs_are_sent_to_run(sample_data):
    assert "detpost run" in invoke("convert", sample_data / "ssd.npz", status=1).stderr


@pytest.mark.parametrize("name", sorted(RECORD_FILES.keys() - {"bop.csv"}))
def test_nms_leaves_the_surviving_records_unchanged(name):
    start, records, end = RECORD_FILES[name]
    Path(name).write_text(start + records[0] + "".join(records) + end, encoding="utf-8")
    invoke("nms", name, "-o", f"out/{name}")
    assert Path("out", name).read_text("utf-8") == start + "".join(records) + end


def test_a_version_1_config_runs_on_arrays_and_on_a_version_1_result():
    kept = Path(__file__).parents[1] / "version_1"
    old = detpost.load(kept / "result.npz")
    np.savez("a.npz", boxes=old.boxes, confidence=old.scores, track_id=[4, 5, 6])
    for source in ("a.npz", kept / "result.npz"):
        invoke("run", "--config", kept / "config.yaml", source, "-o", "b.npz")
        assert detpost.load("b.npz").row_extras["track_id"].tolist() == [4, 6]
