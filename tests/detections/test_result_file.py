"""Saving, loading and joining results."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from made_results import assert_same, made_poses, made_result, rich_result

import detpost
from detpost import Detections, DetpostWarning, InputError
from detpost.base.npz import writer as npz_writer
from detpost.detections import concatenate
from detpost.formats import open_writer, outputs, read_arrays, write_detections

VERSION_1 = Path(__file__).parents[1] / "version_1"


@pytest.mark.parametrize(
    "detections", [rich_result(), made_poses(boxes=None), made_result(columns=5), concatenate([])]
)
def test_a_result_reads_back_here_and_in_plain_numpy(tmp_path, detections):
    detections.save(tmp_path / "a.npz")
    assert_same(detpost.load(tmp_path / "a.npz"), detections)
    with np.load(tmp_path / "a.npz", allow_pickle=False) as plain:
        assert sorted(plain) == sorted(detections.to_arrays())
        for name, array in detections.to_arrays().items():
            np.testing.assert_array_equal(plain[name], array, strict=True)


def test_version_1_files_still_open_and_are_still_written(tmp_path):
    detections = detpost.load(VERSION_1 / "result.npz")
    assert detections.boxes.tolist() == [[0, 0, 10, 10], [1, 1, 11, 11], [50, 50, 60, 60]]
    assert detections.scores.tolist() == [0.875, 0.75, 0.5]
    assert (detections.image_ids.tolist(), detections.image_index.tolist()) == (
        ["007", "空", "b"],
        [0, 0, 2],
    )
    assert (detections.label_names(), detections.space) == (["dog", "dog", "cat"], "image")
    assert detections.row_extras["track_id"].tolist() == [4, 5, 6]
    assert detections.image_extras["ratio"].tolist() == [0.5, 1, 2]
    assert detections.has_rotation and detections.poses[2].tolist() == [1, 0, 0, 0, 0.25, 0.5, 2]
    detections.save(tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == (VERSION_1 / "result.npz").read_bytes()


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "a.npz", format_version=3, anything=[1])
    for read in (detpost.load, read_arrays):
        with pytest.raises(InputError, match=r"a\.npz: .*format version 3.*Upgrade"):
            read(tmp_path / "a.npz")


def test_bytes_do_not_depend_on_layout_width_or_order_of_extras(tmp_path):
    detections = rich_result()
    detections.save(tmp_path / "a.npz")
    detections.replace(
        boxes=np.asfortranarray(detections.boxes).astype(">f4"),
        image_ids=detections.image_ids.astype(np.int32),
        row_extras=dict(reversed(detections.row_extras.items()))
        | {"note": detections.row_extras["note"].astype("U99")},
    ).save(tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    assert {info.date_time[0] for info in zipfile.ZipFile(tmp_path / "a.npz").filelist} == {1980}


@pytest.mark.parametrize("name", ["a.npz", "a.jsonl", "a.json", "a.csv"])
@pytest.mark.parametrize("in_memory", [0, 2**24])
def test_parts_give_the_bytes_of_the_whole(tmp_path, monkeypatch, name, in_memory):
    monkeypatch.setattr(outputs, "_IN_MEMORY", in_memory)
    detections = rich_result(image_ids=np.array(["a", "longer", "é"]))
    write_detections(detections, tmp_path / "whole" / name)
    with open_writer(tmp_path / name) as writer:
        for image in range(3):
            writer.add(detections.images(image, image + 1))
    assert (tmp_path / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"whole", name}


def test_save_a_writer_and_a_pipe_agree(tmp_path):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    rich_result().save(tmp_path / "a.npz")
    write_detections(rich_result(), pipe := Pipe(), "npz")
    assert pipe.getvalue() == (tmp_path / "a.npz").read_bytes()


def test_zip64_files_open_here_and_in_plain_numpy(tmp_path, monkeypatch):
    monkeypatch.setattr(npz_writer, "_ZIP64_FROM", 300)
    monkeypatch.setattr(npz_writer, "_ASSEMBLED_BYTES", 0)
    rich_result().save(tmp_path / "a.npz")
    assert b"PK\x06\x06" in (tmp_path / "a.npz").read_bytes()
    assert_same(detpost.load(tmp_path / "a.npz"), rich_result())
    assert_same(Detections.from_arrays(dict(np.load(tmp_path / "a.npz"))), rich_result())


def test_tensors_are_saved_and_joined():
    torch = pytest.importorskip("torch")
    detections = made_result()
    names = ("boxes", "scores", "labels", "image_index", "source_index")
    tensors = detections.replace(
        **{name: torch.from_numpy(getattr(detections, name)) for name in names}
    )
    joined = concatenate([tensors.images(0, 1), tensors.images(1, 3)])
    assert isinstance(joined.boxes, torch.Tensor)
    assert_same(joined, detections)


def test_objects_other_than_text_are_not_saved(tmp_path):
    with pytest.raises(InputError, match="only numbers and text"):
        made_result(row_extras={"x": np.zeros(5, "i4,i4")}).save(tmp_path / "a.npz")
    assert not list(tmp_path.iterdir())


def test_bare_arrays_get_defaults_and_are_ranked():
    detections = Detections.from_arrays(
        {"boxes": np.arange(12).reshape(3, 4), "scores": [0.1, 0.2, 0.3], "image_index": [1, 0, 1]}
    )
    assert detections.source_index.tolist() == [1, 2, 0]
    assert (detections.image_ids.tolist(), detections.labels.tolist()) == ([0, 1], [0, 0, 0])
    assert (detections.boxes.dtype, detections.space) == (np.float32, "unknown")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": None}, "no array 'boxes'"),
        ({"boxes": np.zeros((5, 3))}, "4 columns"),
        ({"boxes": np.zeros((5, 5)), "box_format": None}, "x1, y1, x2, y2, score"),
        ({"box_format": "quad"}, "with box_format quad"),
        ({"scores": np.zeros(4)}, r"scores must have shape \(5,\), got \(4,\)"),
        ({"scores": np.array(["a"] * 5)}, "scores must hold numbers"),
        ({"labels": np.full(5, 0.5)}, "labels must hold 64-bit whole numbers, got 0.5"),
        ({"labels": np.full(5, 2**63, np.uint64)}, "labels must hold 64-bit"),
        ({"image_index": np.arange(5)}, "runs from 0 to 4"),
        ({"image_index": None}, "3 image_ids, but no array 'image_index'"),
        ({"image_shape": np.zeros((2, 2))}, r"image_shape must have shape \(3, 2\)"),
        ({"space": "pixels"}, "one of image, network"),
        ({"row.x": np.zeros(2)}, r"'row.x' must have shape \(5, ...\)"),
        ({"format_version": "1"}, "format_version must be 1"),
    ],
)
def test_wrong_arrays_are_named(changes, message):
    arrays = made_result().to_arrays() | changes
    with pytest.raises(InputError, match=message):
        Detections.from_arrays({name: a for name, a in arrays.items() if a is not None})


def test_joining_widens_and_fills():
    first = made_result(
        [1], [2], row_extras={"track": np.array([3, 4])}, image_shape=np.ones((1, 2))
    )
    second = made_result(
        ["007"], [1], boxes=np.full((1, 4), 0.1), row_extras={"tag": np.array(["x"])}
    )
    empty = made_result(["e"], [0], columns=8, space="unknown")
    joined = concatenate([empty, first, second])
    assert (joined.image_ids.tolist(), joined.image_index.tolist()) == (
        ["e", "1", "007"],
        [1, 1, 2],
    )
    assert (joined.boxes[2, 0], joined.image_shape, joined.space) == (0.1, None, "image")
    np.testing.assert_array_equal(joined.row_extras["track"], [3, 4, np.nan])
    assert joined.row_extras["tag"].tolist() == ["", "", "x"]


def test_classes_are_joined_by_name():
    parts = [
        made_result([i], [2], labels=np.array([0, 1]), class_names=np.array(names))
        for i, names in enumerate([["cat", "dog"], ["dog", "owl"]])
    ]
    joined = concatenate(parts)
    assert joined.label_names() == ["cat", "dog", "dog", "owl"]
    assert joined.labels.tolist() == [0, 1, 1, 2]


def test_an_extra_of_varying_shape_is_left_out_with_a_warning():
    parts = [made_result([n], [1], image_extras={"map": np.zeros((1, n))}) for n in (2, 3)]
    with pytest.warns(DetpostWarning, match="image.map is left out"):
        assert concatenate(parts).image_extras == {}


@pytest.mark.parametrize(
    ("other", "message"),
    [(made_result(space="unit"), "unit space"), (made_result(columns=5), "4 columns, then 5")],
)
def test_unlike_results_are_not_joined(other, message):
    with pytest.raises(InputError, match=message):
        concatenate([made_result(), other])


def test_a_repeated_image_is_refused_and_nothing_is_written(tmp_path):
    with (
        pytest.raises(InputError, match="'42' occurs twice"),
        open_writer(tmp_path / "a.npz") as out,
    ):
        out.add(made_result())
        out.add(made_result(["42"], [1]))
    assert not list(tmp_path.iterdir())
