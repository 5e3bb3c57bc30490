"""Parquet keeps a whole result, and other programs' tables are read like CSV."""

import datetime
import sys

import numpy as np
import pytest
from made_results import assert_same, made_poses, made_result, rich_result

import detpost
from detpost import InputError
from detpost.detections import Ragged
from detpost.formats import open_writer, parquet

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

SHAPED = made_result(
    ["a", "b", "c"],
    [2, 0, 1],
    image_shape=np.array([[4, 5], [6, 7], [2, 3]]),
    masks=Ragged.from_rows([[3, 9, 8], [], [0, 6]], np.uint32),
    keypoints=np.arange(18, dtype=np.float32).reshape(3, 2, 3) / 7,
    row_extras={"embedding": np.ones((3, 2), np.float16), "x.json": np.array(["{}", "", "[1]"])},
)


@pytest.mark.parametrize(
    "detections",
    [
        *(rich_result(), made_poses(), made_poses(boxes=None, has_rotation=False), SHAPED),
        *(made_result(columns=5), made_result(columns=8), made_result([1], [0])),
        made_result(class_names=np.array(["a", "b", "c", "unused"]), numbered=False),
    ],
)
def test_a_result_reads_back_whole(tmp_path, detections):
    detpost.write(detections, tmp_path / "a.parquet")
    back = detpost.read(tmp_path / "a.parquet")
    assert_same(back, detections)
    before, after = detections.to_arrays(), back.to_arrays()
    assert before.keys() == after.keys()
    for name, array in before.items():
        np.testing.assert_array_equal(after[name], array, name)
        assert after[name].dtype == array.dtype or array.dtype.kind == "U"


def test_parts_give_the_bytes_of_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_ROWS_OF_A_GROUP", 2)
    detpost.write(SHAPED, tmp_path / "a.parquet")
    with open_writer(tmp_path / "b.parquet") as writer:
        for index in range(3):
            writer.add(SHAPED.images(index, index + 1))
    assert (tmp_path / "a.parquet").read_bytes() == (tmp_path / "b.parquet").read_bytes()
    assert pq.read_table(tmp_path / "a.parquet")["segmentation"][2].as_py() == {
        "size": [2, 3],
        "counts": "06",
    }


def test_small_parts_are_joined_once_for_each_row_group(tmp_path, monkeypatch):
    joined, concat_tables = [], pa.concat_tables
    monkeypatch.setattr(parquet, "_ROWS_OF_A_GROUP", 25)
    monkeypatch.setattr(pa, "concat_tables", lambda held: joined.append(1) or concat_tables(held))
    with open_writer(tmp_path / "a.parquet") as writer:
        for image in range(30):
            writer.add(made_result([image], [2]))
    assert len(joined) == pq.read_metadata(tmp_path / "a.parquet").num_row_groups == 3
    assert detpost.read(tmp_path / "a.parquet").image_index.tolist() == sorted([*range(30)] * 2)


def test_edited_rows_overrule_the_metadata(tmp_path):
    detpost.write(
        made_result([1], [1], class_names=np.array(["a", "b", "c"])), tmp_path / "a.parquet"
    )
    table = pq.read_table(tmp_path / "a.parquet")
    table = table.set_column(0, "image_id", [[9]]).set_column(2, "class_name", [["z"]])
    metadata = pq.read_metadata(tmp_path / "a.parquet").metadata[b"detpost"]
    pq.write_table(table.replace_schema_metadata({"detpost": metadata}), tmp_path / "b.parquet")
    detections = detpost.read(tmp_path / "b.parquet")
    assert (detections.image_ids.tolist(), detections.label_names()) == ([9], ["z"])


def test_another_programs_table(tmp_path):
    columns = {
        "tile": pa.array(["p", "q"]).dictionary_encode(),
        "bbox_xywh": [[1, 2, 3, 4], [5, 6, 1, 1]],
        "label": ["oak", "elm"],
        "conf": np.float32([0.5, 0.25]),
        "day": [datetime.date(2024, 1, 2), None],
        "track_id": [7, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    detections = detpost.read(tmp_path / "a.parquet", columns="image=tile")
    assert (detections.image_ids.tolist(), detections.label_names()) == (["p", "q"], ["oak", "elm"])
    assert (detections.boxes.tolist(), detections.scores.tolist()) == (
        [[1, 2, 4, 6], [5, 6, 6, 7]],
        [0.5, 0.25],
    )
    assert detections.row_extras["day"].tolist() == ["2024-01-02", ""]
    pq.write_table(pa.table(columns | {"conf": [0.5, None]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 2: score is missing"):
        detpost.read(tmp_path / "a.parquet")


def test_what_cannot_be_read_is_explained(tmp_path, monkeypatch):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x1": np.zeros(10**6, np.int8)}), path)
    monkeypatch.setattr("detpost.base.limits.INFLATION_ALLOWANCE", 2**20)
    with pytest.raises(InputError, match="DETPOST_MAX_INFLATION"):
        detpost.read(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        detpost.read(path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="needs pyarrow"):
        detpost.read(path)
