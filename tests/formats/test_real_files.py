"""Text files as people, Windows and spreadsheets save them."""

import pytest
from made_results import assert_same

from detpost import DetpostWarning, InputError
from detpost.formats import read_detections

ROW = '"image_id": 7, "category_id": 1, "bbox": [1.5, 2, 1200.5, 4], "score": 0.5'
QUOTED = '"image_id": "7", "category_id": "1", "bbox": ["1.5", "2", "1200.5", "4"], "score": "0.5"'
HEADER = "image_id,label,score,x1,y1,x2,y2\n"
BOP = "scene_id,im_id,obj_id,score,R,t,time\n"
CLEAN = {
    "a.csv": HEADER + "é 1,1,0.5,1.5,2,1200.5,4\n",
    "a.json": f"[\n{{{ROW}}}\n]\n",
    "a.jsonl": f"{{{ROW}}}\n",
    "a.txt": "1 0.5 0.25 0.125 0.5 0.5\n",
    "Task1_é.txt": "P 1 0.5 1.5 2 3 4 5 6 7 8\n",
    "bop.csv": BOP + "48,1,2,0.5,1 0 0 0 1 0 0 0 1,1.5 2 3,-1\n",
}


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_detections(folder / name)


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", " \n\n"])
def test_encodings_and_line_ends(tmp_path, name, encoding, newline):
    variant = (newline + CLEAN[name].replace("\n", newline)).encode(encoding)
    assert_same(read(tmp_path, name, variant), read(tmp_path, name, CLEAN[name]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", HEADER.replace(",", ";") + "é 1;1;0,5;1,5;2;1.200,5;4"),
        (
            "a.csv",
            "sep=;\n" + HEADER.replace(",", ";") + "é 1;1,0;0,5;1,5;2;1\u00a0200,5;4\n;;;;;;",
        ),
        ("a.csv", HEADER + 'é 1,1,"0,5","1,5",2,"1200,5",4'),
        ("a.csv", HEADER + '"é 1", "1", "50%", 1.5, 2, "1,200.5", 4,,\n# done\n' + HEADER),
        ("a.csv", CLEAN["a.csv"].replace(",", "\t")),
        ("a.csv", CLEAN["a.csv"].replace(",", " | ")),
        ("a.csv", 'image_id label score x1 y1 x2 y2\n"é 1" 1.0e+00 5e-01 1.5 2 1200.5 4'),
        ("a.csv", 'Run 3, "final\n\nImage ID,LABEL,Score,X1,Y1,X2,Y2\né 1,1,0.5,1.5,2,1200.5,4'),
        ("a.csv", ",conf,xmin,ymin,xmax,ymax,class,image\n0,0.5,1.5,2,1200.5,4,1,é 1"),
        ("a.csv", "image_id,category_id,score,left,top,width,height\né 1,1,0.5,1.5,2,1199,2"),
        ("a.csv", 'image_id,category_id,score,bbox\né 1,1,0.5,"[1.5, 2, 1199, 2]"'),
        ("a.json", f"[{{{QUOTED}}}]"),
        ("a.json", f"[{{{QUOTED.replace('.', ',')}}}]"),
        ("a.json", f"[{{{ROW.upper().replace('7', '7.0')}}}]"),
        ("a.jsonl", "{\n  " + ROW.replace(', "', ',\n  "') + "\n}"),
        ("a.txt", "class cx cy w h conf\n1\t0,5\t0,25\t0,125\t0,5\t0,5\n# done"),
        ("a.txt", "1.0,0.5,0.25,0.125,0.5,0.5"),
        ("a.txt", '1, 0.5, 0.25, "0.125", 0.5, 0.5'),
        ("a.txt", "1;0,5;0,25;0,125;0,5;0,5"),
        ("Task1_é.txt", "Results of run 3\nP 1,0.5,1.5,2,3,4,5,6,7,8"),
        ("bop.csv", CLEAN["bop.csv"].removeprefix(BOP)),
        ("bop.csv", CLEAN["bop.csv"].upper().replace(",", ";").replace("0.5", "0,5")),
    ],
)
def test_other_spellings_mean_the_same(tmp_path, name, text):
    assert_same(read(tmp_path, name, text), read(tmp_path, name, CLEAN[name]))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", CLEAN["a.csv"].encode("cp1252"), "line 2 is not UTF-8.*Save the file as UTF-8"),
        ("a.csv", 'x1,y1,x2,y2\n1,2,"1,200",4', "line 2: the comma in '1,200' may mark decimals"),
        ("a.csv", "x1;y1;x2;y2\n1,5;2;3;4\n1.5;2;3;4", "line 2: '1,5'.*'1.5' on line 3"),
        ("a.csv", HEADER + "a,1,0,5,1,2,3,4", "line 2 has 8 cells.*decimal comma"),
        ("a.csv", HEADER + "\na,1,n/a,1,2,3,4", "line 3: score must be a number, got 'n/a'"),
        ("a.csv", HEADER + "a,1,0.5,1_0,2,3,4", "x1 must be a number"),
        ("a.csv", HEADER + "a,1.5,0.5,1,2,3,4", "label must be a whole number"),
        ("a.csv", HEADER + "a,1,0.5,1,2,3", "line 2: y2 is missing"),
        ("a.csv", HEADER + '"a,1,0.5,1,2,3,4\nb,1,0.5,1,2,3,4', "line 2 opens a quote"),
        (
            "a.csv",
            HEADER + "a,1,1,1,2,3,4\n" * 2 + "Total,2,2,2,4,6,8",
            "line 4 is a row of totals",
        ),
        ("a.csv", "x1,y1,x2,y2,X1\n1,2,3,4,5", "the column 'x1' twice"),
        ("bop.csv", CLEAN["bop.csv"].replace("obj_id", 'obj_id"'), "quotes in its header"),
        ("a.csv", "x,y,w,h,Theta\n1,2,3,4,5", "x, y, w, h and theta may be a rotated box"),
        ("a.csv", "cx,cy,w,h,angle_deg\n1,2,3,4,5", "and angle_deg may be a rotated box"),
        ("a.csv", "cx,cy,w,h,Rotation (rad)\n1,2,3,4,5", "may be a rotated box"),
        ("a.csv", HEADER.replace("label", "class_id") + "a,1_2,0.5,1,2,3,4", "must be a number"),
        ("a.csv", "x1,y1,x2,y2,box_format\n1,2,3,4,xywh", "box_format is xywh, but"),
        ("a.csv", "1,2,3,4,0.5", "no line of it is a header"),
        ("a.json", f"[{{{ROW}}}", "line 1, column 78 is not valid JSON"),
        ("a.json", f"[{{{ROW}}}]]", "not valid JSON"),
        ("a.json", f"[{{{ROW}}}, 3]", "record 2: a detection must be an object"),
        ("a.json", f'[{{{ROW}}}, {{"bbox": [1, 2]}}]', "record 2: bbox must be a list of 4"),
        ("a.json", "[" * 100_000, "cannot be read: maximum recursion"),
        ("a.json", "", "it is empty"),
        ("a.jsonl", f'{{{ROW}}}\n\n{{"bbox": [1, 2, 3, 4]}}', "line 3: score is missing"),
        ("a.jsonl", '{"box": [1, 2, 3, 4, 5]}', "rotated.*x1, y1, x2, y2, score"),
        ("a.jsonl", '{"bbox": [1, 2, 3, 4]}', "Add a field box_format"),
        ("a.txt", "1 .5 .5 .1 .1\n1 .5 .5 .1 .1 .9", "line 2: YOLO text has 5 numbers"),
        ("a.txt", "Dear reader", "line 1: YOLO text has class"),
        ("Task1_a.txt", "P1 0.5 1 2 3 4", "line 1: a DOTA Task1 line has an image"),
        ("Task1_a.txt", "P1 0.5 1 2 3 4 5 6 7 8 9", "10 columns"),
        ("bop.csv", BOP + "1,1,1,1,1 0 0 0 1 0 0 0 -1,1 2 3,1", "line 2: R is not a rotation"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_what_cannot_be_read_is_explained(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.csv", "image_id,x1,y1,x2,y2\n007,1,2,3,4\n7,1,2,3,4", ["007", "7"]),
        ("a.csv", "image_id,x1,y1,x2,y2\n1e3,1,2,3,4", ["1e3"]),
        ("a.csv", "image_id,x1,y1,x2,y2\n8,1,2,3,4\n7,1,2,3,4", [8, 7]),
        ("a.jsonl", '{"image_id": "7", "box": [1, 2, 3, 4]}', ["7"]),
        ("a.jsonl", '{"image_id": 9223372036854775807, "box": [1, 2, 3, 4]}', [2**63 - 1]),
        ("007.txt", "0 .5 .5 .1 .1", ["007"]),
    ],
)
def test_ids_are_numbers_only_if_nothing_is_lost(tmp_path, name, text, ids):
    assert read(tmp_path, name, text).image_ids.tolist() == ids


def test_brackets_in_strings_are_not_nesting(tmp_path):
    detections = read(tmp_path, "a.json", f'[{{{ROW}, "a": "\\\\", "counts": "\\"{"[" * 99}"}}]')
    assert detections.row_extras["counts"].tolist() == ['"' + "[" * 99]


def test_yolo_text_in_pixels_is_pointed_out(tmp_path):
    with pytest.warns(DetpostWarning, match="look like pixels"):
        assert read(tmp_path, "a.txt", "0 100 100 20 20").space == "unknown"


def test_the_size_of_text_is_limited(tmp_path, monkeypatch):
    monkeypatch.setenv("DETPOST_MAX_TEXT_BYTES", "10")
    with pytest.raises(InputError, match="DETPOST_MAX_TEXT_BYTES"):
        read(tmp_path, "a.csv", CLEAN["a.csv"])


def test_a_table_made_from_pascal_voc(tmp_path):
    text = "filename,width,height,name,pose,xmin,ymin,xmax,ymax\na.jpg,64,48,dog,Left,1,2,3,4"
    detections = read(tmp_path, "a.csv", text)
    assert (detections.boxes.tolist(), detections.label_names()) == ([[1, 2, 3, 4]], ["dog"])
    assert detections.poses is None and detections.row_extras["pose"].tolist() == ["Left"]
