"""--columns, and columns that are not understood."""

import json
import pickle

import pytest

import detpost
from detpost import ConfigError, DetpostWarning, InputError
from detpost.formats import read_detections, write_detections
from detpost.formats.text.columns import Columns, InputFormat

pytestmark = pytest.mark.filterwarnings("error::detpost.DetpostWarning")
ROWS = "p.jpg,1,2,30,40,oak,0.5\nq.jpg,5,6,70,80,elm,0.25\n"
ORDER = "image,x1,y1,x2,y2,class,score"


@pytest.fixture
def read(tmp_path):
    def read(content, columns=None):
        path = tmp_path / ("a.csv" if isinstance(content, str) else "a.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return read_detections(path, columns=columns)

    return read


def assert_trees(detections):
    assert detections.image_ids.tolist() == ["p.jpg", "q.jpg"]
    assert detections.boxes.tolist() == [[1, 2, 30, 40], [5, 6, 70, 80]]
    assert (detections.label_names(), detections.scores.tolist()) == (["oak", "elm"], [0.5, 0.25])


@pytest.mark.parametrize(
    ("text", "titles", "names"),
    [
        ("class, Conf,_,CX,Track", [""] * 5, ["label", "score", "", "cx", "Track"]),
        ("image=Photo,score=3", ["photo", "conf", "p"], ["image_id", "row.conf", "score"]),
        ("x1=y1,y1=x1,_=note", ["x1", "y1", "note"], ["y1", "x1", ""]),
    ],
)
def test_names(text, titles, names):
    assert Columns.parse(text).names(titles) == names


@pytest.mark.parametrize("text", ["", "_,_", "score=p,x1", "score=", "conf,score", "x1=a,x2=a"])
def test_wrong_usage(text):
    with pytest.raises(ConfigError, match="--columns"):
        Columns.parse(text)


@pytest.mark.parametrize(
    ("text", "message"), [("x1,y1,x2", "2 columns, but --columns names 3"), ("score=p", "are a, b")]
)
def test_columns_that_the_file_lacks(text, message):
    with pytest.raises(InputError, match=message):
        Columns.parse(text).names(["a", "b"])


def test_the_columns_reach_workers_and_tell_runs_apart():
    first, second = (InputFormat.of(None, Columns.parse(text)) for text in ("score=p", "score=q"))
    assert pickle.loads(pickle.dumps(first)).columns == first.columns
    assert ascii(first) != ascii(second)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (ROWS, ORDER),
        (ROWS.replace(",", ";").replace("0.", "0,"), ORDER),
        (ROWS.replace(",", "\t"), "image=1,x1=2,y1=3,x2=4,y2=5,class=6,score=7"),
        ("Trees of 2024\n\n" + ROWS + "# checked, twice\n", ORDER),
        ("0,1,2,3,4,5,6\n" + ROWS, ORDER),
        ("Survey\nFoto,l,o,r,u,Art,p\n" + ROWS, ORDER),
        ("Foto,l,o,r,u,Art,p\n" + ROWS, "image=foto,x1=l,y1=o,x2=r,y2=u,class=Art,score=p"),
        ("Foto,x1,y1,x2,y2,class,p\n" + ROWS, "image=Foto,score=7"),
        ("ImgPath,XMin,YMin,XMax,YMax,ClassName,ConfidenceScore\n" + ROWS, None),
        ("Bounding box annotations\n" + ORDER + "\n" + ROWS, None),
        ("Bounding box,,,,,,\n" + ORDER + "\n" + ROWS, None),
        ("# boxes as x1 y1 x2 y2\n" + ORDER + "\n" + ROWS, None),
        (f"# {ORDER}\n{ROWS}".replace(",", " "), None),
    ],
)
def test_tables_in_other_layouts(read, text, columns):
    assert_trees(read(text, columns))


def test_fields_of_json_are_named_too(read):
    rows = [("p.jpg", [1, 2, 29, 38], "oak", 0.5), ("q.jpg", [5, 6, 65, 74], "elm", 0.25)]
    records = [dict(zip("abcd", row, strict=True)) for row in rows]
    assert_trees(read(records, "image=a,bbox_xywh=b,class=c,score=d"))


def test_a_table_without_a_header_is_filtered_as_it_is(read, tmp_path):
    write_detections(read(ROWS, ORDER).take([1]), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == ROWS.splitlines(keepends=True)[1]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (ROWS, None, "no line of it is a header.*--columns"),
        ("o.jpg,1,2\n" + ROWS, ORDER, "line 1: x2 is missing"),
        ("o,1,2,3,,oak,\n" + ROWS, ORDER, "line 1: y2 is missing"),
        (ROWS + ORDER + "\n" + ROWS, None, "line 1 looks like a row"),
        (ROWS, "image,x1,y1,x2,y2", "7 columns, but --columns names 5"),
        (ROWS, "image,a,b,c,d,class,score", "must name a box"),
    ],
)
def test_a_row_is_never_taken_for_a_title(read, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(text, columns)


def test_retinanets_table_with_images_that_have_no_objects(read):
    with pytest.warns(DetpostWarning, match="no header"):
        detections = read("a.png,,,,,\nb.png,1,2,30,40,cow\nc.png,,,,,\n")
    assert (detections.image_ids.tolist(), detections.label_names()) == (
        ["b.png", "a.png", "c.png"],
        ["cow"],
    )


def test_a_row_may_begin_with_a_hash(read):
    assert len(read(f"{ORDER}\n#1{ROWS}".replace("q.", "#q."))) == 2
    with pytest.warns(DetpostWarning, match="line 3 begins with #"):
        assert len(read(f"{ORDER}\n# a, b\n#{ROWS}")) == 2


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("tile,x1,y1,x2,y2,class,score", "image=tile"),
        ("name,x1,y1,x2,y2,row.kind,score", "image=name"),
        (",x1,y1,x2,y2,class,score", "image=column_1"),
        ("image,x1,y1,x2,y2,species,score", "class=species"),
        ("image,x1,y1,x2,y2,class,p", "score=p"),
    ],
)
def test_an_unknown_column_that_could_be_a_missing_one(read, header, advice):
    with pytest.warns(DetpostWarning, match=f"--columns {advice}"):
        read(f"{header}\n{ROWS}")
    assert_trees(read(f"{header.replace('row.kind', 'class')}\n{ROWS}", advice))


def test_familiar_and_declared_extras_need_no_warning(read):
    detections = read("id,x1,y1,x2,y2,track_id,area,row.note\n1,1,2,3,4,7,0.5,a\n2,1,2,3,4,8,0.5,b")
    assert detections.row_extras["note"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("titles", "first", "second", "ids"),
    [
        ("video,frame", "v,1", "w,1", ["v/1", "w/1"]),
        ("video,frame", "v,1", "w,2", [1, 2]),
        ("path,frame_id", "v.mp4,1", "w.mp4,1", ["v.mp4/1", "w.mp4/1"]),
        ("filename,frame", "v.mp4,1", "v.mp4,2", ["v.mp4/1", "v.mp4/2"]),
        ("filename,frame", "1.jpg,1", "2.jpg,2", ["1.jpg", "2.jpg"]),
        ("scene_id,im_id", "48,1", "48,2", ["48/1", "48/2"]),
        ("scene_id,image_id", "48,48/1", "49,49/1", ["48/1", "49/1"]),
    ],
)
def test_an_image_is_all_that_its_row_says(read, tmp_path, titles, first, second, ids):
    detections = read(f"{titles},x1,y1,x2,y2\n{first},1,2,3,4\n{second},1,2,3,4")
    assert detections.image_ids.tolist() == ids
    for name in ("b.json", "b.jsonl", "b.csv"):
        write_detections(detections.replace(scores=detections.scores / 2), tmp_path / name)
        assert read_detections(tmp_path / name).image_ids.tolist() == ids


def test_changed_bop_records_keep_their_scene_apart(read, tmp_path):
    record = {"scene_id": 48, "image_id": 1, "category_id": 5, "bbox": [1, 2, 3, 4], "score": 1}
    detections = read([record])
    write_detections(detections.replace(scores=detections.scores / 2), tmp_path / "b.json")
    assert json.loads((tmp_path / "b.json").read_text()) == [record | {"score": 0.5}]


def test_bop_records_stay_on_their_images_in_a_data_set(read, tmp_path):
    keys, box = ("scene_id", "image_id", "category_id"), {"bbox": [9, 9, 3, 4]}
    rows = [(48, 2, 0), (48, 1, 1), (49, 3, 2)]
    detections = read([dict(zip(keys, row, strict=True)) | box for row in rows])
    with pytest.warns(DetpostWarning, match="sizes of images"):
        write_detections(detections, tmp_path / "b.json", "coco-labels")
    back = read_detections(tmp_path / "b.json")
    assert back.image_extras["file_name"][back.image_index].tolist() == ["48/2", "48/1", "49/3"]
    assert back.labels.tolist() == [0, 1, 2]


def test_a_class_has_its_number_and_its_name_under_any_titles(read):
    detections = read("label,class_id,x1,y1,x2,y2\ndog,16,1,2,3,4\nDog,16,1,2,3,4\ncat,3,1,2,3,4")
    assert (detections.labels.tolist(), detections.numbered) == ([16, 16, 3], True)
    assert detections.label_names() == ["dog", "dog", "cat"]
    with pytest.warns(DetpostWarning, match="label 1 is called 'cat' and 'dog'"):
        read("label,class_name,x1,y1,x2,y2\n1,dog,1,2,3,4\n1,cat,1,2,3,4")
    assert not read("label,x1,y1,x2,y2\ndog,1,2,3,4").numbered


@pytest.mark.parametrize(
    ("record", "box"),
    [
        ({"bbox": {"left": 1, "top": 2, "width": 3, "height": 4}}, [1, 2, 4, 6]),
        ({"boundingBox": {"ymax": 4, "xmax": 3, "ymin": 2, "xmin": 1}}, [1, 2, 3, 4]),
        ({"box": {f"{a}{n}": n for n in range(1, 5) for a in "xy"}}, [1, 1, 2, 2, 3, 3, 4, 4]),
        ({f"{a}{n}": n for n in range(4) for a in "xy"}, [0, 0, 1, 1, 2, 2, 3, 3]),
        ({"polygon": [[0, 0], [4, 0], [4, 2], [0, 2]]}, [0, 0, 4, 0, 4, 2, 0, 2]),
        (
            {"rbox": [9, 9, 4, 2, 0.1], "poly": [7, 8, 11, 8, 11, 9, 7, 9]},
            [7, 8, 11, 8, 11, 9, 7, 9],
        ),
        ({"rbox": [9, 9, 4, 2, 30]}, [9, 9, 4, 2, 30]),
        (dict(zip(["x", "y", "z", "l", "w", "h", "yaw"], range(7), strict=True)), list(range(7))),
    ],
)
def test_boxes_in_other_shapes(read, record, box):
    assert read([record]).boxes.tolist() == [box]


def test_mappings_must_agree(read):
    boxes = [dict.fromkeys(keys, 1) for keys in (("x1", "y1", "x2", "y2"), "xywh")]
    with pytest.raises(InputError, match="record 2: box must have x1, y1, x2, y2, as before"):
        read([{"box": box} for box in boxes])


def test_a_data_set_gives_its_file_names_and_categories(read):
    detections = read(
        {
            "images": [{"id": "2", "file_name": "1.jpg"}, {"id": "1", "file_name": "2.jpg"}],
            "categories": [{"id": 2, "name": "van"}],
            "annotations": [{"image_id": "1", "category_id": 2, "bbox": [9, 9, 3, 4]}],
        }
    )
    assert detections.image_extras["file_name"][detections.image_index].tolist() == ["2.jpg"]
    assert detections.label_names() == ["van"]


@pytest.mark.parametrize("name", ["b.jsonl", "b.csv"])
def test_made_up_labels_are_still_known_as_such_after_another_format(read, tmp_path, name):
    detections = read(ROWS, ORDER)
    write_detections(detections.replace(scores=detections.scores / 2), tmp_path / name)
    with pytest.warns(DetpostWarning, match="Numbers were made up"):
        write_detections(read_detections(tmp_path / name), tmp_path / "c.json")


@pytest.mark.parametrize(("name", "separator"), [("a.txt", " "), ("a.csv", ",")])
def test_the_unit_of_angles_applies_to_named_columns(tmp_path, name, separator):
    (tmp_path / name).write_text(separator.join(["50", "60", "20", "10", "0.5", "0.9"]))
    given = {"columns": "cx,cy,w,h,angle,score", "angle": "ccw_radians"}
    assert detpost.read(tmp_path / name, **given).boxes[0, 4] == pytest.approx(-28.64789)
