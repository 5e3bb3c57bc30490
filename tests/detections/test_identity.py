"""Which image and which class: the matchers, and the commands that use them."""

import json
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke
from made_results import made_result

import detpost
from detpost import DetpostWarning, InputError
from detpost.detections.classes import ClassMatcher, number_names
from detpost.detections.images import ImageMatcher, Images, common_images

PHOTOS = Images(np.array([3, 1, 2]), ["train/1.jpg", "day/gate.v2.png", "night/gate.v2.png"])
SCENES = Images(np.array(["48/1", "59/1", "59/7"]))


@pytest.mark.parametrize(
    ("images", "name", "row"),
    [
        (PHOTOS, 1, 1),
        (PHOTOS, "1", 0),
        (PHOTOS, "002", 2),
        (PHOTOS, "1.JPEG", 0),
        (PHOTOS, "/data/night/gate.v2", 2),
        (PHOTOS, "C:\\day\\gate.v2.jpg", 1),
        (PHOTOS, "gate", -1),
        (PHOTOS, "batch/1", -1),
        (SCENES, "000059_000001", 1),
        (SCENES, "test/000048/rgb/000001.png", 0),
        (SCENES, 7, -1),
        (Images(np.array(["59/1", "59/7"])), 7, 1),
        (Images(np.array(["caf\u00e9"])), "cafe\u0301.jpg", 0),
    ],
)
def test_what_a_name_finds(images, name, row):
    assert ImageMatcher(images).find(np.array([name])).tolist() == [row]


def test_ambiguous_and_repeated_names():
    with pytest.raises(InputError, match="ambiguous"):
        ImageMatcher(PHOTOS).find(np.array(["gate.v2"]))
    with pytest.raises(InputError, match="both image 2"):
        ImageMatcher(PHOTOS).match(np.array(["2", "night/gate.v2.png"]))
    with pytest.raises(InputError, match="both image 'a'"):
        common_images([Images(np.array(["a"])), Images(np.array(["a.jpg", "a.png"]))])


def test_file_names_decide_over_ids():
    with pytest.warns(DetpostWarning, match="disagree"):
        rows = ImageMatcher(PHOTOS).find(np.array([1, 2]), ["1.png", "night/gate.v2.png"])
    assert rows.tolist() == [0, 2]
    common, rows = common_images([Images(np.array([7, 8])), Images(np.array(["x", "008.jpg"]))])
    assert (common.ids.tolist(), rows[1].tolist()) == (["7", "8", "x"], [2, 1])


def test_spellings_and_namesakes():
    labels, names = number_names(["Small vehicle", "a", "small-vehicle", "A"])
    assert names[labels].tolist() == ["Small vehicle", "a", "Small vehicle", "A"]
    assert [ClassMatcher({0: "A", 1: "b"}).find(name) for name in "Aa"] == [0, None]
    twins = {0: "Fish", 1: "fish", 2: "shark"}
    assert ClassMatcher(twins, [1, 2]).find("Fish", 0) == 1
    assert ClassMatcher(twins, [0, 1]).find("fish") == 1
    with pytest.raises(InputError, match="several categories"):
        ClassMatcher(twins, [0, 1]).find("FISH")


@pytest.mark.parametrize("seed", range(20))
def test_joined_results_keep_each_rows_name(seed):
    rng, names = np.random.default_rng(seed), np.array(["ant", "bee", "cow", "dog", "eel"])
    parts = [
        made_result([n], [6], seed=n, class_names=rng.permutation(names)[:3], numbered=numbered)
        for n, numbered in enumerate(rng.random(5) < 0.5)
    ]
    whole = detpost.concatenate(parts)
    assert whole.label_names() == [name for part in parts for name in part.label_names()]
    assert len(set(whole.labels.tolist())) == len(set(whole.label_names()))


@pytest.fixture
def tables(in_tmp_path):
    """Three tables that name their classes, one of them empty; and their truth."""
    rows = {"gate": ["van", "Bike"], "dock": ["van", "zebra"], "lawn": []}
    ids, images, objects = {"bike": 2, "van": 8, "zebra": 5}, [], []
    Path("in").mkdir()
    for number, (image, names) in enumerate(rows.items()):
        lines = [
            f"{image},{name},0.9,{50 * n},0,{50 * n + 40},40\n" for n, name in enumerate(names)
        ]
        Path(f"in/{image}.csv").write_text("image,name,score,x1,y1,x2,y2\n" + "".join(lines))
        images.append({"id": number, "file_name": f"{image}.jpg"})
        objects += [
            {"image_id": number, "category_id": ids[name.lower()], "bbox": [50 * n, 0, 40, 40]}
            for n, name in enumerate(names)
        ]
    categories = [{"id": label, "name": name} for name, label in [("van", 0), *ids.items()]]
    truth = {"images": images, "annotations": objects, "categories": categories}
    Path("truth.json").write_text(json.dumps(truth))


def average_precision(results):
    return json.loads(invoke("eval", results, "--gt", "truth.json", "--json").stdout)["AP"]


def run(stage, *flags, status=0):
    Path("c.yaml").write_text(f"stages: [{stage}]")
    return invoke("run", "-c", "c.yaml", "in", *flags, status=status)


def test_names_get_the_truths_numbers(tables):
    assert average_precision("in") == pytest.approx(1)
    assert "made up" in invoke("nms", "in", "-o", "bare.json").stderr
    for stage in ("nms", "relabel: {mapping: names}"):
        assert "warning" not in run(stage, "--images", "truth.json", "-o", "out.json").stderr
        assert average_precision("out.json") == pytest.approx(1)


def test_stages_on_made_up_labels(tables):
    done = run("filter: {labels: [bike]}")
    assert [json.loads(line)["image_id"] for line in done.stdout.splitlines()] == ["gate"]
    assert "warning" not in done.stderr
    assert "Did you mean 'van'" in run("filter: {labels: [vans]}").stderr
    for stage in ("filter: {labels: [0]}", "relabel: {offset: 1}"):
        assert "made up" in run(stage).stderr
    assert "warning" not in run("filter: {labels: [8]}", "--images", "truth.json").stderr


def test_implausible_results_name_their_cause(tables):
    invoke("convert", "in", "--images", "truth.json", "-o", "good.npz")
    good, truth = detpost.load("good.npz"), ["--gt", "truth.json", "--listed-images-only"]
    assert "warning" not in invoke("eval", "good.npz", *truth).stderr
    detpost.write(good.replace(boxes=good.boxes / 100), "fractions.json")
    assert "look like 0..1" in invoke("eval", "fractions.json", *truth).stderr

    counted = good.replace(labels=np.arange(4) % 2 + 1, class_names=None)
    counted.replace(class_names=np.array(list("abcd"))).save("truth.npz")
    counted.replace(labels=counted.labels - 1).save("shifted.npz")
    assert "offset: 1" in invoke("eval", "shifted.npz", "--gt", "truth.npz").stderr


def test_a_run_takes_its_classes_from_a_list(tables):
    Path("in/names.txt").write_text("zebra\nvan\nbike\n")
    flags = ["--classes", "in/names.txt", "-o", "parts/", "--resume"]
    assert "warning" not in run("filter: {labels: [1, 2]}", *flags).stderr
    assert detpost.load("parts/gate.npz").labels.tolist() == [1, 2]
    Path("in/names.txt").write_text("zebra\nbike\nvan\n")
    run("filter: {labels: [1, 2]}", *flags)
    assert detpost.load("parts/gate.npz").labels.tolist() == [2, 1]


@pytest.mark.parametrize("command", ["nms", "convert"])
def test_plain_arrays_are_named_after_their_file(command, in_tmp_path):
    np.savez("gate.npz", boxes=[[0, 0, 9, 9]])
    np.savez("pair.npz", boxes=[[0, 0, 9, 9]] * 2, image_index=[0, 1])
    invoke(command, "gate.npz", "pair.npz", "-o", "out.npz")
    assert detpost.load("out.npz").image_ids.tolist() == ["gate", "pair/0", "pair/1"]
