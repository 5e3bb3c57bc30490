"""The functions that do what the commands do."""

import json
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke, write_crowds
from labelled import posed
from made_results import assert_same_bytes
from PIL import Image

import detpost

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_run_gives_the_commands_result():
    write_crowds(Path("in"), 20)
    invoke("nms", "in", "--iou-threshold", 0.3, "-o", "out.npz")
    for config, inputs in (("nms", Path("in")), (detpost.Pipeline(["nms"]), ["in/*.npz"])):
        detections = detpost.run(config, inputs, overrides={"nms.iou_threshold": 0.3})
        assert_same_bytes(detections, detpost.load("out.npz"))
    with pytest.raises(detpost.InputError, match=r"gone\.npz"):
        detpost.run("nms", ["in", "gone.npz"])


def test_sweep_stays_callable_and_gives_the_commands_figures(sample_data):
    inputs, truth = sample_data / "yolox.npz", sample_data / "truth.json"
    flags = "--gt", truth, "--grid", "yolo.iou_threshold=0.3,0.9", "--json"
    printed = invoke("sweep", "-c", "yolox_coco", inputs, *flags).stdout
    for _ in range(2):
        done = detpost.sweep("yolox_coco", inputs, truth, {"yolo.iou_threshold": [0.3, 0.9]})
        assert all(json.dumps(trial.value) in printed for trial in done.trials)
    assert done.best.value == max(trial.value for trial in done.trials) > 0


def test_draw_gives_the_commands_pictures(sample_data):
    detections = detpost.run("yolox_coco", sample_data / "yolox.npz")
    detections.save("a.npz")
    truth = sample_data / "truth.json"
    invoke("draw", "a.npz", "--gt", truth, "--limit", 2, "--score-threshold", 0.3, "-o", "b/")
    paths = detpost.draw(detections, "a/", truth=truth, limit=2, score_threshold=0.3)
    assert len(paths) == 2
    assert all(Path(p).read_bytes() == Path("b", Path(p).name).read_bytes() for p in paths)


def test_rescale_and_relabel():
    detections = detpost.suppress(np.float32([[[0, 0, 5, 5]], [[0, 0, 5, 10]]]))
    sizes = np.array([[20, 40], [30, 30]])
    moved = detpost.rescale(detections, mode="stretch", input_hw=(10, 10), image_hw=sizes)
    assert moved.boxes.tolist() == [[0, 0, 20, 10], [0, 0, 15, 30]]
    assert detpost.relabel(moved, mapping=[7]).labels.tolist() == [7, 7]
    with pytest.raises(detpost.InputError, match="relabel: it takes Detections"):
        detpost.relabel(sizes, offset=1)


def test_sweep_and_draw_give_their_images_to_the_truth():
    Path("truth.csv").write_text("image_id,x1,y1,x2,y2\na,0,0,9,9")
    Path("a.csv").write_text("image_id,score,x1,y1,x2,y2\na,0.5,0,0,9,9\nb,0.9,0,0,9,9")
    Path("photographs").mkdir()
    for name in "ab":
        Image.new("L", (40, 30)).save(f"photographs/{name}.png")
    done = detpost.sweep("nms", "a.csv", "truth.csv", {}, images="photographs")
    assert done.best.value == pytest.approx(0.5)
    assert len(detpost.draw("a.csv", "out/", images="photographs", truth="truth.csv")) == 2


def test_sweep_takes_models_as_evaluate_does():
    truth = posed([(1, 1, 1, [1, 0, 0, 0, 0, 0, 1])])
    posed([(1, 1, 1, [1, 0, 0, 0, 0, 0, 1.25])]).save("a.npz")
    np.savetxt("1.xyz", np.eye(3) / 10)
    done = detpost.sweep(detpost.Pipeline(["filter"]), "a.npz", truth, {}, models="1.xyz")
    assert done.score["ADD"] == pytest.approx(0.25)
