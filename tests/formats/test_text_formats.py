"""What each text format writes, reads and refuses."""

import csv
import io
import json
import sys

import numpy as np
import pytest
from made_results import assert_same, made_poses, made_result, rich_result

from detpost import ConfigError, Detections, DetpostWarning, InputError
from detpost.formats import open_writer, read_detections, write_detections

AWKWARD_IDS = ["007", "=1+1", "'=x", " a, b;c ", "../../up", "%2F", "图 1", "-5", "@x\ty"]
ONE_BOX = Detections.from_arrays(
    {
        "boxes": np.array([[10, 20, 40, 100]]),
        "scores": [0.9],
        "labels": [1],
        "image_ids": [7],
        "image_shape": [[200, 100]],
        "space": "image",
    }
)


def written(found, format, **options):
    write_detections(found, file := io.BytesIO(), format, **options)
    return file.getvalue().decode()


def rewritten(found, path, format=None):
    write_detections(found, path, format)
    return read_detections(path)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        (
            "coco",
            '[\n{"image_id": 7, "category_id": 1, '
            '"bbox": [10.0, 20.0, 30.0, 80.0], "score": 0.9}\n]\n',
        ),
        ("yolo", "1 0.25 0.3 0.3 0.4 0.9\n"),
        ("dota", "7 0.9 10.0 20.0 40.0 20.0 40.0 100.0 10.0 100.0\n"),
        (
            "csv",
            "image_id,label,score,x1,y1,x2,y2,source_index,space,image_height,image_width\n"
            "7,1,0.9,10.0,20.0,40.0,100.0,0,image,200.0,100.0\n",
        ),
        (
            "jsonl",
            '{"image_id": 7, "label": 1, "score": 0.9, "box": [10.0, 20.0, 40.0, 100.0], '
            '"source_index": 0, "space": "image", "image_shape": [200.0, 100.0]}\n',
        ),
    ],
)
def test_the_text_of_one_box(format, text):
    assert written(ONE_BOX, format) == text


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.tsv"])
@pytest.mark.parametrize(
    "found",
    [
        rich_result(image_index=np.array([0, 1, 1, 2, 2]), labels=np.arange(5) % 3).ranked(),
        made_result(AWKWARD_IDS, [1] * 9, columns=5, space="network"),
        made_result(
            [1],
            [2],
            columns=8,
            scores=np.float32([np.inf, 1e-45]),
            labels=np.array([2**62 + 1, -1]),
        ),
        made_poses(boxes=None, has_rotation=False),
        made_poses(),
        made_result([1], [2], boxes=np.arange(14.0).reshape(2, 7), row_extras={"yaw": np.ones(2)}),
    ],
)
def test_tables_and_lines_keep_everything(tmp_path, name, found):
    back = rewritten(found, tmp_path / name)
    assert_same(back, found)
    assert back.boxes is None or back.boxes.dtype == np.float64


def test_no_cell_of_our_csv_is_a_formula(tmp_path):
    detections = made_result(AWKWARD_IDS, [1] * 9, class_names=np.array(["+a", "-b", "=c"]))
    detections.row_extras["=name"] = np.array(AWKWARD_IDS)
    (tmp_path / "a.csv").write_text("image_id,x1,y1,x2,y2,row.note\n=1+1,-1,2,3,4,-2+cmd\n")
    filtered = written(read_detections(tmp_path / "a.csv"), "csv")
    assert filtered == "image_id,x1,y1,x2,y2,row.note\n'=1+1,-1,2,3,4,'-2+cmd\n"
    for row in csv.reader(io.StringIO(written(detections, "csv"))):
        assert not any(cell.startswith(("=", "+", "-", "@", "\t")) for cell in row)


def test_non_finite_numbers_are_strict_json(tmp_path):
    detections = ONE_BOX.replace(boxes=np.array([[np.nan, -np.inf, np.inf, 1]]))
    json.loads(written(detections, "jsonl"), parse_constant=pytest.fail)
    assert_same(rewritten(detections, tmp_path / "a.jsonl"), detections)


@pytest.mark.parametrize("format", ["yolo", "dota"])
def test_names_stay_inside_the_folder_and_read_back(tmp_path, format):
    detections = made_result(AWKWARD_IDS, [1] * 9, columns=8, image_shape=np.full((9, 2), 200))
    detections.class_names = np.array(["../x", "small vehicle", "船"])
    back = rewritten(detections, tmp_path / "deep" / "out", format)
    assert {path.parent for path in tmp_path.rglob("*.txt")} == {tmp_path / "deep" / "out"}
    order = [back.image_ids.tolist().index(name) for name in AWKWARD_IDS]
    scale = 200 if format == "yolo" else 1
    np.testing.assert_allclose(back.boxes[order] * scale, detections.boxes, rtol=1e-15)
    if format == "dota":
        assert back.reordered(np.array(order)).label_names() == detections.label_names()


@pytest.mark.filterwarnings("ignore:.*(have no scores|no extra image_box)")
@pytest.mark.parametrize("format", ["dota", "voc-results", "dota-labels", "kitti"])
@pytest.mark.parametrize("name", ["#", "##", "#1", "#a", "GSD:1", "imagesource:", "%23", "gsd%3A"])
def test_a_name_that_looks_like_a_comment_or_a_title_reads_back(tmp_path, format, name):
    box = [1, 2, 3, 4, 2, 1, 0.5] if format == "kitti" else [0.1, 0.1, 0.2, 0.2]
    names = np.array([name, "z"])
    detections = made_result(names, [1, 1], class_names=names, labels=np.arange(2))
    back = rewritten(detections.replace(boxes=np.array([box] * 2)), tmp_path / "out", format)
    assert back.image_ids[back.image_index].tolist() == back.label_names() == [name, "z"]


@pytest.mark.filterwarnings("ignore:.*have no scores")
@pytest.mark.parametrize("format", ["yolo", "kitti", "dota-labels"])
def test_a_file_of_labels_has_the_stem_of_its_photograph(tmp_path, format):
    def of_images(*ids):
        sizes, names = np.full((len(ids), 2), 200), np.array(["x", "y", "z"])
        return made_result(ids, [1] * len(ids), image_shape=sizes, class_names=names)

    back = rewritten(of_images("a%20b.JPG", "v1.2"), tmp_path / "out", format)
    assert {path.stem for path in (tmp_path / "out").iterdir()} - {"classes"} == {"a%20b", "v1.2"}
    assert back.image_ids.tolist() == ["a%20b", "v1.2"]
    with pytest.raises(InputError, match="'a' occurs twice"):
        write_detections(of_images("a.jpg", "a.png"), tmp_path / "twins", format)


def test_filtered_files_keep_their_names_and_those_of_earlier_releases_their_meaning(tmp_path):
    for name in ("a.jpg.txt", "b%2520c.txt"):
        (tmp_path / name).write_text("0 0.5 0.5 0.1 0.1\n")
    back = rewritten(read_detections(tmp_path), tmp_path / "out", "yolo")
    assert back.image_ids.tolist() == ["a.jpg", "b%20c"]


def test_a_rotated_box_turns_clockwise():
    detections = ONE_BOX.replace(boxes=np.array([[10, 20, 4, 2, 90.0]]))
    assert written(detections, "dota") == "7 0.9 11.0 18.0 11.0 22.0 9.0 22.0 9.0 18.0\n"


def test_a_yolo_folder_keeps_empty_images_and_reads_class_names(tmp_path):
    write_detections(rich_result(), tmp_path, "yolo")
    (tmp_path / "classes.txt").write_text("a\n\nb c\nd\n")
    back = read_detections(tmp_path)
    assert (back.image_ids.tolist(), back.space) == (["42", "5001", "7"], "unit")
    assert back.class_names.tolist() == ["a", "b c", "d"]
    assert back.row_extras["track_id"].tolist() == [0, 1, 2, 3, 4]
    with pytest.warns(DetpostWarning, match="3 .txt files that are not part"):
        write_detections(ONE_BOX.replace(image_ids=np.array([8])), tmp_path, "yolo")


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(InputError), open_writer(tmp_path / "out", "dota") as writer:
        writer.add(made_result())
        writer.add(made_result([""], [1]))
    assert not list(tmp_path.iterdir())


def test_bop_is_row_major_and_in_millimetres(tmp_path):
    quarter_turn = np.float32([[0.5**0.5, 0, 0, 0.5**0.5, 0.125, -0.25, 1]])
    detections = ONE_BOX.replace(image_ids=np.array(["000048/000001"]), poses=quarter_turn)
    header, row = csv.reader(written(detections, "bop", identity_rotations=True).splitlines())
    assert header == ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
    assert row[:4] + row[5:] == ["48", "1", "1", "0.9", "125 -250 1000", "-1"]
    np.testing.assert_allclose(np.float64(row[4].split()), [0, -1, 0, 1, 0, 0, 0, 0, 1], atol=1e-9)


def test_bop_rotations_read_back_half_turns_too(tmp_path):
    detections = made_poses()
    detections.poses[:3, :4] = np.eye(4)[1:]
    back = rewritten(detections, tmp_path / "a.csv", "bop")
    assert back.boxes is None and back.has_rotation
    assert back.image_ids.tolist() == detections.image_ids.tolist()
    np.testing.assert_allclose(back.poses, detections.poses, atol=1e-7)


@pytest.mark.parametrize(
    ("found", "format", "message"),
    [
        (made_result(space="network"), "coco", "network space. Add a rescale stage"),
        (made_result(space="unit"), "coco", "unit space"),
        (made_result(space="unit"), "dota", "unit space"),
        (rich_result(space="network"), "yolo", "network space"),
        (made_result(), "yolo", "Give --images"),
        (rich_result(), "yolo", "several files"),
        (made_result(columns=5), "coco", "upright boxes, but these are rotated"),
        (made_poses(boxes=None), "coco", "only poses"),
        (made_result(), "bop", "has none"),
        (made_poses(has_rotation=False), "bop", "--identity-rotations"),
        (made_poses(image_ids=np.arange(3)), "bop", "SCENE/FRAME"),
    ],
)
def test_an_export_that_would_mislead_is_refused(found, format, message):
    with pytest.raises(InputError, match=message):
        written(found, format)


@pytest.mark.parametrize(("name", "format"), [("a.xyz", None), ("a.npy", None), ("a.npz", "pt")])
def test_a_format_that_cannot_be_written_is_wrong_usage(tmp_path, name, format):
    with pytest.raises(ConfigError, match="can be written"):
        write_detections(ONE_BOX, tmp_path / name, format)


def test_a_file_is_what_its_name_says(tmp_path):
    with pytest.raises(ConfigError, match="does not compress"):
        write_detections(ONE_BOX, tmp_path / "a.json.gz")
    with pytest.raises(ConfigError, match="save writes an"):
        ONE_BOX.save(tmp_path / "a.parquet")
    (tmp_path / "a.tsv").write_text("x1\ty1\tx2\ty2\n1\t2\t3\t4\n")
    for name, start in (("b.csv", "image_id,label,"), ("b.tsv", "x1\ty1")):
        write_detections(read_detections(tmp_path / "a.tsv"), tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)


def test_a_labelme_file_is_not_replaced_by_accident(tmp_path):
    (tmp_path / "a.json").write_text('{"shapes": []}')
    with pytest.raises(ConfigError, match="a file of labelme"):
        write_detections(ONE_BOX, tmp_path / "a.json")


@pytest.mark.parametrize("format", ["npz", "coco", "jsonl", "csv", "yolo", "dota", "bop"])
def test_standard_input_is_recognised_by_its_content(monkeypatch, format):
    detections = made_poses() if format == "bop" else ONE_BOX
    write_detections(detections, file := io.BytesIO(), format)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.getvalue())))
    back = read_detections("-")
    assert back.scores.tolist() == detections.scores.tolist()
    assert back.box_format == {"dota": "quad", "bop": "none"}.get(format, "xyxy")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv", "a.txt", "Task1_a.txt"])
def test_no_detections_read_back_as_none(tmp_path, name):
    assert len(rewritten(made_result([1], [0]), tmp_path / name)) == 0


def test_a_coco_data_set_lists_its_images(tmp_path):
    images = [{"id": i, "width": 64, "height": 48} for i in (3, 4)]
    annotations = [{"id": 0, "image_id": 4, "category_id": 2, "bbox": [1, 2, 3, 4]}]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    detections = read_detections(tmp_path / "a.json")
    assert (detections.image_ids.tolist(), detections.image_index.tolist()) == ([3, 4], [1])
    assert (detections.boxes.tolist(), detections.image_shape[1].tolist()) == (
        [[1, 2, 4, 6]],
        [48, 64],
    )


@pytest.mark.parametrize("special", [[], [np.nan]])
def test_rows_are_ranked_by_image_then_score_then_position(tmp_path, special):
    rng = np.random.default_rng(0)
    scores = rng.choice([-np.inf, -2, -1e-45, -0.0, 0.0, 1e-45, 0.5, np.inf, *special], 500)
    images = np.r_[:5, rng.integers(5, size=495)]
    rows = (f"{image},{score},1,2,3,4\n" for image, score in zip(images, scores, strict=True))
    (tmp_path / "a.csv").write_text("image,score,x1,y1,x2,y2\n" + "".join(rows))
    order = read_detections(tmp_path / "a.csv").source_index
    assert order.tolist() == np.lexsort((-scores, images)).tolist()


@pytest.mark.parametrize("format", ["coco", "coco-labels", "jsonl", "csv"])
def test_an_extra_of_long_doubles_is_written_as_numbers(tmp_path, format):
    arrays = {"boxes": [[0, 0, 2, 3]], "image_shape": [[4, 4]], "scores": [0.5]}
    detections = Detections.from_arrays({name: np.array(a) for name, a in arrays.items()})
    detections.row_extras["depth"] = np.array([1.5], np.longdouble)
    write_detections(detections, tmp_path / "a", format)
    assert read_detections(tmp_path / "a", format).row_extras["depth"].tolist() == [1.5]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_an_empty_image_id_is_refused_by_tables(tmp_path, format):
    detections = Detections.from_arrays({"boxes": np.ones((1, 4)), "scores": np.ones(1)})
    with pytest.raises(InputError, match="an image id is empty"):
        write_detections(detections.replace(image_ids=np.array([""])), tmp_path / "a", format)
