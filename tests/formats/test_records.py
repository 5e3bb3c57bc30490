"""Filtering a text file writes its records unchanged; a record that a stage changed is new."""

import json

import numpy as np
import pytest
from made_files import COCO, RECORD_FILES

from detpost import Pipeline, concatenate
from detpost.formats import open_writer, read_detections, write_detections


def sample(folder, name):
    start, records, end = RECORD_FILES[name]
    (folder / name).write_text(start + "".join(records) + end, encoding="utf-8")
    return read_detections(folder / name)


def new_records(found, path):
    write_detections(found, path)
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", RECORD_FILES)
def test_surviving_records_are_unchanged(tmp_path, name):
    start, records, end = RECORD_FILES[name]
    write_detections(sample(tmp_path, name).take(np.array([0, 2])), tmp_path / "out" / name)
    assert (tmp_path / "out" / name).read_text("utf-8") == start + records[0] + records[2] + end


@pytest.mark.parametrize("name", RECORD_FILES)
@pytest.mark.parametrize("field", ["scores", "labels", "geometry"])
def test_a_changed_row_is_written_as_it_is_now(tmp_path, name, field):
    detections = sample(tmp_path, name)
    field = field if field != "geometry" else "poses" if detections.boxes is None else "boxes"
    array = getattr(detections, field).copy()
    if field == "labels":
        array[:] = 5
        detections.class_names = None
    else:
        array[(2, -1)[: array.ndim]] /= 2
    changed = detections.replace(**{field: array})
    output = tmp_path / "out" / ("Task1_5.txt" if (name, field) == ("b.txt", "labels") else name)
    write_detections(changed, output)
    np.testing.assert_allclose(getattr(read_detections(output), field), array, rtol=1e-7)


def test_a_change_in_place_is_written(tmp_path):
    detections = sample(tmp_path, "a.json")
    detections.scores[1] = 0.0625
    scores = [record["score"] for record in new_records(detections, tmp_path / "b.json")]
    assert scores == [0.123456789012, 0.0625, 0.5]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv", "a.txt"])
def test_an_extra_that_was_added_or_changed_is_written(tmp_path, name):
    detections, output = sample(tmp_path, name), tmp_path / "out" / name
    detections.row_extras["track_id"] = np.array([7, 8, 9])
    write_detections(detections, output)
    detections = read_detections(output)
    detections.row_extras["track_id"][1] = 5
    write_detections(detections, output)
    assert read_detections(output).row_extras["track_id"].tolist() == [7, 5, 9]


@pytest.mark.parametrize("owner", ['"ann"', "7", '{"id":[7]}'])
def test_a_dropped_extra_leaves_the_records_that_had_it(tmp_path, owner):
    plain = '{"image_id":1,"label":0,"score":0.50,"box":[1,2,3,4]}'
    (tmp_path / "a.jsonl").write_text(f'{plain[:-1]},"owner":{owner}}}\n{plain}\n')
    dropping = Pipeline(["filter"], extras={"owner": "drop"})
    write_detections(dropping(read_detections(tmp_path / "a.jsonl")), tmp_path / "b.jsonl")
    first, second = (tmp_path / "b.jsonl").read_text().splitlines()
    assert "owner" not in first and second == plain


def test_the_gaps_that_joining_leaves_change_no_record(tmp_path):
    extras = ['"a":1,"b":"x"', '"a":1.50,"c":[1,2]', f'"d":"{"y" * 99}"']
    lines = [
        f'{{"image_id":{n},"label":0,"score":0.50,"box":[1,2,3,4],{extra}}}\n'
        for n, extra in enumerate(extras)
    ]
    for n, line in enumerate(lines):
        (tmp_path / f"{n}.jsonl").write_text(line)
    joined = concatenate(read_detections(tmp_path / f"{n}.jsonl") for n in range(3))
    write_detections(joined, tmp_path / "all.jsonl")
    assert (tmp_path / "all.jsonl").read_text() == "".join(lines)


def test_records_with_a_source_index_of_their_own_are_unchanged(tmp_path):
    lines = [
        f'{{"image_id": 1, "label": 0, "score": 0.{n}0, "box": [1,2,3,4], "source_index": {n % 2}}}'
        for n in range(1, 6)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    write_detections(read_detections(tmp_path / "a.jsonl").take([0, 2, 3]), tmp_path / "b.jsonl")
    assert (tmp_path / "b.jsonl").read_text().splitlines() == [lines[4], lines[2], lines[1]]


def test_a_changed_image_id_or_space_is_written(tmp_path):
    detections = sample(tmp_path, "a.json").replace(image_ids=np.array([30, 4]))
    assert [r["image_id"] for r in new_records(detections, tmp_path / "b.json")] == [30, 30, 4]
    (tmp_path / "c.jsonl").write_text('{"image_id": 1, "box": [1, 2, 3, 4], "space": "network"}')
    write_detections(
        read_detections(tmp_path / "c.jsonl").replace(space="image"), tmp_path / "d.jsonl"
    )
    assert read_detections(tmp_path / "d.jsonl").space == "image"


@pytest.mark.parametrize("through", [None, "b.npz", "b.jsonl", "b.csv"])
def test_unknown_fields_outlive_a_change_and_another_format(tmp_path, through):
    detections = sample(tmp_path, "a.json")
    detections.scores = detections.scores / 2
    if through:
        write_detections(detections, tmp_path / through)
        detections = read_detections(tmp_path / through)
    for record, text in zip(new_records(detections, tmp_path / "c.json"), COCO, strict=True):
        old = json.loads(text)
        assert record == old | {key: pytest.approx(record[key]) for key in ("bbox", "score")}
        assert record["score"] == pytest.approx(old["score"] / 2)


@pytest.mark.parametrize(
    ("extension", "text"), [("csv", "x1,y1,x2,y2\n1,2,3,4\n"), ("jsonl", '{"box":[1,2,3,4]}\n')]
)
def test_records_without_an_image_get_one_when_files_are_merged(tmp_path, extension, text):
    paths = [tmp_path / f"{name}.{extension}" for name in ("a", "b", "alone", "both")]
    with open_writer(paths[3]) as writer:
        for path in paths[:2]:
            path.write_text(text)
            writer.add(read_detections(path))
    write_detections(read_detections(paths[0]), paths[2])
    assert paths[2].read_text() == text
    assert read_detections(paths[3]).image_ids.tolist() == ["a", "b"]


def test_tables_with_different_headers_are_merged_under_ours(tmp_path):
    (tmp_path / "b.csv").write_text("image_id,x1,y1,x2,y2,class\nc,1,2,3,4,dog\n")
    with open_writer(tmp_path / "c.csv") as writer:
        writer.add(sample(tmp_path, "a.csv"))
        writer.add(read_detections(tmp_path / "b.csv"))
    detections = read_detections(tmp_path / "c.csv")
    assert detections.boxes[2:].tolist() == [[1.1, 2, 4.1, 6], [1, 2, 3, 4]]
    assert detections.label_names() == ["cat", "dog", "cat", "dog"]
    assert detections.row_extras["Note"].tolist() == ["a;b", "", "c", ""]


def test_lines_of_different_layouts_are_merged_in_ours(tmp_path):
    texts = [
        '{"image_id": 1, "label": 2, "score": 0.5, "box": [1, 2, 3, 4], "image_shape": [9, 9]}',
        '{"frame": 2, "conf": 0.25, "box": [1, 2, 3, 4], "box_format": "xywh"}',
    ]
    for order in (texts, texts[::-1]):
        with open_writer(tmp_path / "both.jsonl") as writer:
            for text in order:
                (tmp_path / "one.jsonl").write_text(text)
                writer.add(read_detections(tmp_path / "one.jsonl"))
        detections = read_detections(tmp_path / "both.jsonl")
        assert sorted(detections.boxes.tolist()) == [[1, 2, 3, 4], [1, 2, 4, 6]]
        assert texts[0] in (tmp_path / "both.jsonl").read_text()


@pytest.mark.parametrize("name", ["b.json", "b.jsonl", "b.csv"])
def test_no_extra_takes_the_place_of_a_field(tmp_path, name):
    extras = {
        key: np.array(["true"] * 3) for key in ("score.json", " Score", "Score", "image id", "bbox")
    }
    detections = sample(tmp_path, "a.json").replace(row_extras=extras)
    write_detections(detections, tmp_path / name)
    back = read_detections(tmp_path / name)
    assert (back.scores.tolist(), back.image_ids.tolist()) == (detections.scores.tolist(), [3, 4])
    assert len(back.row_extras) == len(extras) + 1  # And the records.


@pytest.mark.parametrize(
    ("name", "line"),
    [("a.txt", "0 0,5 0,5 0,1 0,1 0,5\n"), ("Task1_a.txt", "P 0,5 1 1 2 1 2 2 1 2\n")],
)
def test_decimal_commas_are_not_mixed_with_new_lines(tmp_path, name, line):
    (tmp_path / name).write_text(line * 2)
    detections = read_detections(tmp_path / name).replace(scores=np.float32([0.5, 0.25]))
    write_detections(detections, tmp_path / name)
    assert read_detections(tmp_path / name).scores.tolist() == [0.5, 0.25]
