"""Label sets as inputs of every command, and as ground truth."""

import gzip
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke
from made_truth import FILES, SHIP, voc
from PIL import Image

from detpost import DetpostWarning, InputError
from detpost.backend import text as native
from detpost.detections import masks
from detpost.evaluate import read_classes, read_truth
from detpost.formats import read_detections

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("error")]


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("L", content).save(name)
        else:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(text, name="labels/a.txt", **options):
    write({name: text})
    return read_detections(Path(name).parent, **options)


def printed(*arguments):
    return [json.loads(line) for line in invoke(*arguments).stdout.splitlines()]


def labelme(*shapes):
    keys = ("label", "shape_type", "points", "group_id")
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return json.dumps(
        {"shapes": listed, "imagePath": "..\\old.png", "imageHeight": 300, "imageWidth": 400}
    )


CVAT = """<?xml version="1.0"?><annotations><meta><task><labels>
<label><name>ship</name></label><label><name>buoy</name></label></labels></task></meta>
<image id="0" name="a.png" width="400" height="300">{}</image>
<image id="1" name="sea.png" width="400" height="300"/></annotations>"""
BOX = '<box label="ship" xtl="40" ytl="30" xbr="120" ybr="90" {}/>'
ONE_SHIP = {
    "voc": {"set/a.xml": voc("ship", SHIP)},
    "cvat": {"set/annotations.xml": CVAT.format(BOX.format(""))},
    "labelme": {"set/a.json": labelme(("ship", "rectangle", [[120, 90], [40, 30]]))},
    "data.yaml": {
        "set/data.yaml": "val: images/val\nnames: [ship]",
        "set/images/val/a.png": (400, 300),
        "set/labels/val/a.txt": "0 0.2 0.2 0.2 0.2",
    },
}


@pytest.mark.parametrize("kind", ONE_SHIP)
def test_a_label_set_becomes_a_coco_data_set_that_pycocotools_scores(kind):
    from pycocotools.coco import COCO

    write(ONE_SHIP[kind])
    invoke("convert", "set", "-o", "instances.json")
    data_set = COCO("instances.json")
    (annotation,) = data_set.anns.values()
    image = data_set.imgs[annotation["image_id"]]
    assert annotation["bbox"] == pytest.approx([40, 30, 80, 60])
    assert (annotation["area"], annotation["iscrowd"]) == (pytest.approx(4800), 0)
    assert data_set.cats[annotation["category_id"]]["name"] == "ship"
    assert (Path(image["file_name"]).stem, image["height"], image["width"]) == ("a", 300, 400)
    assert len(data_set.loadRes([annotation | {"score": 1}]).anns) == 1


@pytest.mark.parametrize("kind", ONE_SHIP)
def test_a_label_set_is_truth_and_an_input_of_nms_and_draw(kind):
    write(ONE_SHIP[kind] | {"found.csv": "image,class,score,x1,y1,x2,y2\na,ship,1,40,30,120,90"})
    assert printed("eval", "found.csv", "--gt", "set", "--json")[0]["AP"] == pytest.approx(1)
    assert [row["class_name"] for row in printed("nms", "set")] == ["ship"]
    invoke("draw", "set", "-o", "pictures/")
    assert "a" in [path.stem for path in Path("pictures").iterdir()]


@pytest.mark.parametrize("kind", ["voc", "dota", "yolo", "coco"])
def test_images_adds_background_images_to_any_truth(kind):
    write({f"set/{name}": text for name, text in FILES[kind].items()})
    write({"sizes.csv": "id,width,height\na,400,300\nb é,400,300\nsea,400,300\n"})
    rows = "sea,0,ship,0.9,1,1,50,50\na,0,ship,0.5,40,30,120,90\n"
    write({"found.csv": f"image,label,class_name,score,x1,y1,x2,y2\n{rows}"})
    (score,) = printed("eval", "found.csv", "--gt", "set", "--images", "sizes.csv", "--json")
    assert score["images"] == 3
    assert max(entry["AP"] for entry in score["per_class"]) == pytest.approx(0.5)


def test_a_converted_set_takes_ids_classes_and_backgrounds_from_the_flags():
    write({"set/a.xml": voc("ship", SHIP), "names.txt": "plane\nbuoy\nShip\n"})
    write({"photos/a.jpg": (400, 300), "photos/sea.png": (20, 10)})
    invoke("convert", "set", "--images", "photos", "--classes", "names.txt", "-o", "out.json")
    document = json.loads(Path("out.json").read_text())
    assert [(i["file_name"], i["width"]) for i in document["images"]] == [
        ("a.jpg", 400),
        ("sea.png", 20),
    ]
    assert [each["category_id"] for each in document["annotations"]] == [2]
    invoke("convert", "out.json", "-o", "yolo/", "--format", "yolo")
    assert Path("yolo/a.txt").read_text() == "2 0.2 0.2 0.2 0.2\n"
    assert Path("yolo/classes.txt").read_text().split() == ["plane", "buoy", "Ship"]


def test_dota_labels_go_through_nms_unchanged():
    lines = ["0 0 10 0 10 10 0 10 small vehicle 2", "1 0 10 0 10 10 0 10 small vehicle 0"]
    write({"labelTxt/P1.txt": "gsd:0.1\n" + "\n".join(lines)})
    invoke("nms", "labelTxt", "-o", "out/", "--format", "dota-labels")
    assert Path("out/P1.txt").read_text() == lines[0] + "\n"


@pytest.mark.parametrize(
    ("entry", "photo"),
    [
        ("../valid/images", "valid/images"),
        ("/home/someone/set/images/val", "images/val"),
        ("C:\\sets\\valid\\images", "valid/images"),
        ("[images/val]", "images/val/day"),
        ("list.txt", "images/val"),
    ],
)
def test_a_split_is_found_wherever_exporters_point(entry, photo):
    write(
        {
            "set/data.yaml": f"val: {entry}\nnames:\n  1: no\n",
            "set/list.txt": "./images/val/a.png\n./images/val/b.png",
        }
    )
    write({f"set/{photo}/a.png": (40, 30), f"set/{photo}/b.png": (8, 6)})
    write({f"set/{photo.replace('images', 'labels')}/a.txt": "1 0.5 0.5 0.5 0.5"})
    truth = read_truth("set/data.yaml")
    assert truth.objects.image_ids.tolist() == ["a", "b"]
    assert truth.classes == {1: "no"}


def test_split_picks_another_part_and_its_labels_are_never_replaced():
    write({"data.yaml": "train: images/train\nval: images/val\nnames: [ship]"})
    write(
        {
            "labels/train/t.txt": "0 0.5 0.5 0.1 0.1\n" * 2,
            "labels/val/v.txt": "0 0.5 0.5 0.1 0.1\n" * 2,
        }
    )
    assert read_truth("data.yaml", split="train").objects.image_ids.tolist() == ["t"]
    assert printed("convert", "data.yaml", "--split", "train")[0]["image_id"] == "t"
    assert (
        "its splits are val, train"
        in invoke("convert", "data.yaml", "--split", "test", status=1).stderr
    )
    done = invoke("nms", "data.yaml", "-o", "labels/val/", "--format", "yolo", status=2)
    assert "would replace the input" in done.stderr


@pytest.mark.parametrize("use", [read_truth, read_classes, read_detections])
def test_a_syntax_error_in_data_yaml_names_its_line(use):
    write({"data.yaml": "val: images\nnames: [ship, plane\nnc: 2\n"})
    with pytest.raises(InputError, match=r"data\.yaml: line 3 is not valid YAML"):
        use("data.yaml")


def test_kpt_shape_tells_keypoints_from_a_quad():
    line = "0 0.5 0.5 0.4 0.4 0.45 0.45 0.55 0.6"
    assert read(line).box_format == "quad"
    write({"data.yaml": "kpt_shape: [2, 2]\nnames: [hand]"})
    detections = read(line + " 0.75")
    np.testing.assert_allclose(detections.boxes, [[0.3, 0.3, 0.7, 0.7]])
    np.testing.assert_allclose(detections.keypoints, [[[0.45, 0.45, 1], [0.55, 0.6, 1]]])
    assert detections.scores.tolist() == [0.75]
    with pytest.raises(InputError, match=r"line 1: with kpt_shape \[2, 2\], YOLO text has 9"):
        read(line + " 0.1 0.1 0.1")


def test_visibility_flags_tell_keypoints_without_a_data_yaml():
    detections = read("3 0.5 0.5 0.4 0.4 0.45 0.45 2 0 0 0 0.6 0.6 1 0.5 0.4 2")
    assert detections.keypoints[0, :, 2].tolist() == [2, 0, 1, 2]


def test_a_track_id_is_no_keypoint():
    points = "0.4 0.4 0.6 0.6 0.4 0.6 0.6 0.4 0.5 0.35"
    with pytest.warns(DetpostWarning, match="read as a box and 5 keypoints"):
        detections = read(f"0 0.5 0.5 0.4 0.4 {points} 0.5 3\n" * 2)
    assert detections.row_extras["track_id"].tolist() == [3, 3]


def test_a_score_and_a_track_id_follow_the_box():
    detections = read("0 0.5 0.5 0.2 0.2 0.25 14\n1 0.2 0.2 0.1 0.1 0.5 3\n")
    assert detections.row_extras["track_id"].tolist() == [3, 14]
    with pytest.warns(DetpostWarning, match="read as track ids"):
        detections = read("0 0.5 0.5 0.2 0.2 14\n")
    assert (detections.scores.tolist(), detections.row_extras["track_id"].tolist()) == ([1], [14])


def test_columns_in_another_order_are_suggested_and_then_read():
    text = "0 0.6 0.6 0.9 0.95\n0 0.7 0.5 0.99 0.9\n1 0.8 0.8 0.9 0.9\n"
    with pytest.warns(DetpostWarning, match="--columns class,x1,y1,x2,y2"):
        read(text)
    detections = read(text, columns="class,x1,y1,x2,y2")
    assert (detections.boxes[0].tolist(), detections.space) == ([0.6, 0.6, 0.9, 0.95], "unit")


@pytest.mark.parametrize(
    "line",
    [
        "1,-1,794.2,47.5,71.2,174.8,0.67,-1,-1,-1",  # MOT
        "10 20 110 20 110 80 10 80 3 0",  # A DOTA label of the class 3.
        "0 0.5 0.5 0.2 0.1 -0.7",  # A YOLO box and its angle.
    ],
)
def test_a_column_is_not_taken_for_the_score_in_silence(line):
    with pytest.warns(DetpostWarning, match="scores are outside 0..1.*--columns"):
        read(line)


def test_a_header_tells_an_angle_from_a_score():
    detections = read("class cx cy w h angle\n0 50 50 20 10 30.5\n")
    assert (detections.boxes.tolist(), detections.scores.tolist()) == (
        [[50, 50, 20, 10, 30.5]],
        [1],
    )


def test_columns_that_keep_their_titles_still_tell_image_and_class():
    text = "image class l t r b\np 3 10.5 20 30 40\nq 4 10.5 20 30 40\n"
    for name in ("one/a.txt", "two/Task1_ship.txt"):
        detections = read(text, name, columns="x1=l,y1=t,x2=r,y2=b")
        assert (detections.image_ids.tolist(), detections.labels.tolist()) == (["p", "q"], [3, 4])


def test_columns_may_name_a_pose_or_a_small_3d_box():
    text = "1 1 0 0 0 0.5 0.25 2\n"
    assert read(text, columns="class,qw,qx,qy,qz,tx,ty,tz").poses[0, 4:].tolist() == [0.5, 0.25, 2]
    assert read(text, columns="class,x,y,z,l,w,h,yaw").space == "unknown"


@pytest.mark.parametrize(
    "text",
    [
        "# class cx cy w h\n2 0.5 0.5 0.5 0.5 # checked\n#0 0.1 0.1 0.1 0.1\n",
        "Exported on Monday\n\n2\t0,5\t0,5\t0,5\t0,5\r\n",
        "2.0, 0.5, 0.5, 5e-1, .5".encode("utf-16"),
    ],
)
def test_comments_titles_and_other_spellings_change_nothing(text):
    detections = read(text)
    assert (detections.labels.tolist(), detections.boxes.tolist()) == (
        [2],
        [[0.25, 0.25, 0.75, 0.75]],
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "O 0.5 0.5 0.1 0.1\n0 0.5 0.5 0.1 0.1"),
        ("Task1_ship.txt", "P1 0.9 1 1 5 1 5 5 1\nP1 0.9 1 1 5 1 5 5 1 5"),
        ("a.txt", "x 1 5 1 5 5 1 5 ship 0\n1 1 5 1 5 5 1 5 ship 0"),
    ],
)
def test_a_damaged_first_line_is_no_title(name, text):
    with pytest.raises(InputError, match="line 1"):
        read(text, f"labels/{name}")


def test_a_file_for_each_class_goes_out_as_it_came():
    files = {
        "comp3_det_val_cat.txt": "007 0.5 1 2 30 40\n",
        "comp3_det_val_tv_set.txt": "003 0.25 5 6 7 8.5\n",
    }
    write({f"results/{name}": text for name, text in files.items()})
    rows = printed("convert", "results")
    assert [(r["image_id"], r["class_name"], r["box"][3]) for r in rows] == [
        ("003", "tv_set", 8.5),
        ("007", "cat", 40),
    ]
    invoke("convert", "results", "-o", "out/", "--format", "voc-results")
    assert [path.read_text() for path in sorted(Path("out").iterdir())] == list(files.values())


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "utf-16", "utf-8"])
def test_xml_is_read_in_its_declared_encoding(encoding):
    text = voc("船", SHIP).replace("utf-8", encoding)
    assert read(text.encode(encoding), "set/a.xml").class_names.tolist() == ["船"]


def test_rotated_boxes_of_each_tool_agree():
    sides = "<cx>80</cx><cy>60</cy><w>80</w><h>60</h><angle>0.5235987755982988</angle>"
    ship = f"<name>ship</name><robndbox>{sides}</robndbox>"
    files = {
        "one/a.xml": f"<annotation><object>{ship}</object></annotation>",
        "two/a.xml": CVAT.format(BOX.format('rotation="30"')),
    }
    for name, text in files.items():
        np.testing.assert_allclose(read(text, name).boxes, [[80, 60, 80, 60, 30]])


def test_a_cvat_video_has_every_frame_and_its_tracks():
    size = "<original_size><width>400</width><height>300</height></original_size>"
    boxes = BOX.format('frame="1" outside="0"') + BOX.format('frame="2" outside="1"')
    meta = f"<meta><task><stop_frame>2</stop_frame>{size}</task></meta>"
    text = f'<annotations>{meta}<track id="4" label="ship">{boxes}</track></annotations>'
    write({"video.xml.gz": gzip.compress(text.encode())})
    detections = read_detections("video.xml.gz")
    assert detections.image_ids.tolist() == ["frame_000000", "frame_000001", "frame_000002"]
    assert (detections.image_index.tolist(), detections.row_extras["track_id"].tolist()) == (
        [1],
        [4],
    )


def test_a_compressed_label_file_names_its_image():
    write({"new.json.gz": gzip.compress(labelme().encode())})
    assert read_detections("new.json.gz").image_ids.tolist() == ["new"]


def test_grouped_polygons_are_one_object_and_other_shapes_are_named():
    parts = [("ship", "polygon", [[x, 5], [x + 10, 5], [x, 20]], 1) for x in (0, 50)]
    with pytest.warns(DetpostWarning) as caught:
        detections = read(labelme(*parts, ("mast", "line", [[0, 0], [1, 1]])), "set/a.json")
    assert detections.boxes.tolist() == [[0, 5, 60, 20]]
    assert masks.areas(detections.masks).tolist() == [150]
    assert "left out: 1 line" in str(caught[-1].message)


def test_the_compiled_words_are_pythons(seeds):
    pieces = [*"0123456789..--eE+x,_  \n\t", "inf", "nan", "1e999", "é", "9" * 25]
    for rng in map(random.Random, seeds(2000)):
        text = "".join(rng.choices(pieces, k=rng.randrange(24)))
        spans, values = native.read_words(text.encode())
        assert native.excerpts(text.encode(), spans) == text.split()
        for word, value in zip(text.split(), values, strict=True):
            if not np.isnan(value) or re.fullmatch(r"-?\d+\.?\d*", word):
                assert value == float(word)
