"""The same two images in every format of ground truth, clean and as people save them."""

import json

import numpy as np
import pytest
from labelled import detections, instances
from made_truth import COCO, FILES, NAMES, PLANE, SHIP, SIZES, perfect, voc
from PIL import Image

from detpost import DetpostWarning, InputError
from detpost.evaluate import evaluate, read_classes, read_truth
from detpost.formats import read_detections


def write(folder, files, encoding="utf-8", newline="\n"):
    folder.mkdir(exist_ok=True, parents=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding, newline=newline)
    return folder


@pytest.mark.filterwarnings("ignore:one side has upright")
@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_a_perfect_result_full_marks(kind, saved, tmp_path):
    truth = read_truth(write(tmp_path, FILES[kind], *saved))
    score = evaluate(perfect(class_names=NAMES, image_shape=SIZES), truth, metric="coco")
    assert (score["AP"], score.positives.tolist()) == (pytest.approx(1), [1, 1])
    assert truth.metric == (kind if kind in ("voc", "dota") else "coco")


def test_a_result_file_is_truth(tmp_path):
    perfect().save(tmp_path / "truth.npz")
    assert evaluate(perfect().take([0]), read_truth(tmp_path / "truth.npz"))["AP"] == pytest.approx(
        0.5
    )


def test_a_raw_result_as_truth_is_questioned(tmp_path):
    perfect().replace(scores=np.array([0.9, 0.01], "f4")).save(tmp_path / "truth.npz")
    with pytest.warns(DetpostWarning, match="swapped"):
        read_truth(tmp_path / "truth.npz")


def test_coco_numbers_in_quotes_and_unknown_sizes(tmp_path):
    document = instances([("7", 1, SHIP, {"iscrowd": "0", "area": "5"})], [7], ["1"])
    document["images"][0]["width"] = 0
    document["annotations"][0] |= {"bbox": ["40", "30", "80", "60"], "category_id": "1"}
    truth = read_truth(write(tmp_path, {"a.json": json.dumps(document)}))
    assert evaluate(detections([(7, 1, 1, SHIP)]), truth)["APs"] == pytest.approx(1)


def test_difficult_objects_neither_count_nor_make_false_alarms(tmp_path):
    truth = read_truth(write(tmp_path, {"a.xml": voc("cat", SHIP, 1), "b.xml": voc("cat", PLANE)}))
    rows = [("a", 0, 0.9, SHIP), ("a", 0, 0.8, SHIP), ("b", 0, 0.7, PLANE), ("b", 1, 0.9, SHIP)]
    # No dog is labelled, but it is one of VOC's classes.
    assert evaluate(detections(rows, class_names=np.array(["cat", "dog"])), truth)[
        "AP"
    ] == pytest.approx(1)


def test_named_truth_needs_names_or_a_list_of_classes(tmp_path):
    folder = write(tmp_path / "Annotations", FILES["voc"])
    with pytest.raises(InputError, match="--classes"):
        evaluate(perfect(), read_truth(folder))
    with pytest.raises(InputError, match=r"lacks: yacht\..*Plane, ship"):
        evaluate(perfect(class_names=np.array(["yacht", "plane"])), read_truth(folder))
    write(tmp_path, {"data.yaml": "names:\n  0: ship\n  1: plane\n", "names.txt": "ship\nplane\n"})
    for name in ("data.yaml", "names.txt"):
        truth = read_truth(tmp_path, classes=read_classes(tmp_path / name))
        assert evaluate(perfect(), truth)["AP"] == pytest.approx(1)


def test_yolo_labels_take_sizes_and_empty_images_from_the_photographs(tmp_path):
    labels = write(tmp_path / "labels" / "val", FILES["yolo"])
    with pytest.raises(InputError, match=r"size of image a is not known.*--images"):
        evaluate(perfect(), read_truth(labels))
    photographs = write(tmp_path / "images" / "val", {})
    for name in ("a", "b é", "empty"):
        Image.new("L", (400, 300)).save(photographs / f"{name}.png")
    found = detections([("a", 0, 0.5, SHIP), ("empty", 0, 0.9, SHIP)], ["a", "b é", "empty"])
    assert evaluate(found, read_truth(labels)).by_class("AP").tolist() == pytest.approx([0.5, 0])


def test_a_label_that_an_unlisted_truth_never_shows_is_a_warning(tmp_path):
    perfect().take([0]).save(tmp_path / "truth.npz")
    with pytest.warns(DetpostWarning, match="lacks: 1"):
        assert evaluate(perfect(), read_truth(tmp_path / "truth.npz"))["AP"] == pytest.approx(1)


def broken(**fields):
    return json.dumps({**COCO, "annotations": [{**COCO["annotations"][0], **fields}]})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "empty"),
        ("a.json", json.dumps(COCO)[:-9], "JSON"),
        ("a.json", '{"images": []}', "no 'annotations'"),
        ("a.json", '{"annotations": 3}', "must be a list"),
        ("a.json", broken(bbox=[1, 2, 3]), r"annotations\[0\].bbox is \[1, 2, 3\]"),
        ("a.json", broken(bbox=[1, 2, 3, float("nan")]), "finite"),
        ("a.json", broken(image_id=9), "id of one of the images"),
        ("a.json", broken(category_id=None), "category_id is missing"),
        ("scene_gt.json", '{"1": [{"obj_id": 1}]}', "cam_R_m2c"),
        ("a.xml", "<annotation>", "not valid XML"),
        ("a.xml", "<annotations/>", "<annotation>"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "entities"),
        ("a.xml", voc("ship", [1, 2, 3, "x"]), "object 1: <ymax>"),
        ("a.txt", "gsd:1\n1 2 3 4 5 6 7 ship\n", "line 2"),
        ("a.txt", "0 0.5 0.5 0.1\n", "line 1"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(name, text, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_truth(write(tmp_path, {name: text}) / name)


def test_categories_without_a_name_are_no_namesakes(tmp_path):
    document = {**COCO, "categories": [{"id": label, "name": None} for label in (0, 1)]}
    (path := tmp_path / "instances.json").write_text(json.dumps(document))
    assert read_truth(path).classes == {0: "0", 1: "1"}
    assert read_detections(path).class_names.tolist() == ["0", "1"]


@pytest.mark.parametrize("name", ["iscrowd", "difficult"])
@pytest.mark.parametrize("marks", [("1", ""), ("True", "False"), ("True", ""), ("yes", "no")])
def test_a_tables_flags_in_any_spelling(name, marks, tmp_path):
    table = f"image_id,x1,y1,x2,y2,{name}\n1,0,0,9,9,{marks[0]}\n1,40,30,120,90,{marks[1]}"
    truth = read_truth(write(tmp_path, {"a.csv": table}))
    assert evaluate(detections([(1, 0, 1, SHIP)]), truth)["AR100"] == 1


@pytest.mark.parametrize("areas", [("81", ""), ("north", "south")])
def test_an_area_that_is_no_number_is_that_of_the_box(areas, tmp_path):
    table = f"image_id,x1,y1,x2,y2,area\n1,0,0,9,9,{areas[0]}\n1,40,30,120,90,{areas[1]}"
    score = evaluate(detections([(1, 0, 1, SHIP)]), read_truth(write(tmp_path, {"a.csv": table})))
    assert [score[name] for name in ("ARs", "ARm", "ARl")] == [0, 1, -1]


def test_a_list_of_classes_that_contradicts_the_truths_names(tmp_path):
    path = write(tmp_path, FILES["coco"]) / "instances.json"
    with pytest.warns(DetpostWarning, match="'class 0' is label 0 in the ground truth and 1 in"):
        read_truth(path, classes={0: "background", 1: "class 0", 2: "class 1"})
    assert read_truth(path, classes={0: "ship", 1: "Class-1"}).classes[0] == "ship"
