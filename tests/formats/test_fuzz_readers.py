"""Damaged files are read or refused in one line. What is read can be written and read again."""

import io
import json
import random
import warnings
import zipfile
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pytest
from damage import damaged
from made_files import RECORD_FILES, entry, safetensors
from made_results import full_result, made_poses, made_result, rich_result

from detpost import DetpostError, DetpostWarning, InputError
from detpost.detections import Ragged
from detpost.formats import read_arrays, read_detections, read_images, write_detections

WRITTEN = ["npz", "coco", "jsonl", "csv", "yolo", "dota", "bop", "geojson", "kitti", "coco-labels"]
WRITTEN += ["parquet"] * bool(find_spec("pyarrow"))
ARRAYS = [
    *(np.zeros(shape) for shape in [(), 0, 3, 5, (5, 0), (5, 5), (5, 7), (3, 2), (5, 1, 1)]),
    *(np.full(5, value) for value in [-1, np.nan, 2**62, "a", b"\xff", True, 1j, np.float16(2)]),
    *(np.full((5, 4), value) for value in [np.nan, np.inf, 1e308, -1, np.longdouble(1)]),
    *(np.array(value) for value in [["", "\n", "\ud800"], "unit", 1, [2**64 - 1] * 3]),
    np.zeros(5, "M8[s]"),
]


def written(found, format):
    write_detections(found, file := io.BytesIO(), format)
    return file.getvalue()


def samples():
    files = {
        n: (start + "".join(rows) + end).encode() for n, (start, rows, end) in RECORD_FILES.items()
    }
    files |= {f"rich.{f}": written(rich_result(), f) for f in ("npz", "jsonl", "csv")}
    files |= {f"poses.{f}": written(made_poses(), f) for f in ("jsonl", "csv")}
    images = [{"id": 3, "file_name": "a.jpg", "width": 4, "height": 5}]
    annotations = json.loads(written(made_result([3], [2]), "coco"))
    shaped = made_result([3], [2], image_shape=np.array([[4, 5]]), keypoints=np.ones((2, 2, 3)))
    shaped.masks = Ragged.from_rows([[3, 9, 8], [0, 20]], np.uint32)
    files |= {f"shapes.{f}": written(shaped, f) for f in ("jsonl", "csv")}
    files |= {"shapes.json": written(shaped, "coco")}
    files |= {"a.geojson": written(made_result(columns=5, space="unknown"), "geojson")}
    files |= {"full.npz": written(full_result(), "npz")}
    files |= {f"solid.{f}": written(made_result(columns=7), f) for f in ("npz", "jsonl", "csv")}
    if find_spec("pyarrow"):
        files["full.parquet"] = written(full_result(), "parquet")
        files["a.parquet"] = written(rich_result(), "parquet")
    annotations[0]["segmentation"] = [[0, 0, 3, 0, 3, 4]]
    np.save(array := io.BytesIO(), np.ones((2, 4)))
    return files | {
        "set.json": json.dumps({"images": images, "annotations": annotations}).encode(),
        "images.json": json.dumps({"images": images}).encode(),
        "images.csv": b"id,file_name,width,height\n1,a.jpg,4,5\n2,b.jpg,6,7\n",
        "a.npy": array.getvalue(),
        "a.safetensors": safetensors({"boxes": entry("BF16", [2, 4], 0, 16)}, bytes(16)),
    }


def damaged_npz(data, rng):
    """Also behind a valid checksum, which would otherwise stop every case."""
    arrays, file = dict(np.load(io.BytesIO(data))), io.BytesIO()
    if rng.random() < 0.6:
        for name in rng.sample(
            [*arrays, "poses", "keypoints", "row.x.json", "row.time"], rng.randint(1, 2)
        ):
            arrays[name] = rng.choice(ARRAYS)
            if rng.random() < 0.2:
                del arrays[name]
        np.savez(file, **arrays)
        return file.getvalue()
    source = zipfile.ZipFile(io.BytesIO(data))
    victim = rng.choice([*source.namelist(), *[None] * 9])
    with zipfile.ZipFile(file, "w", rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as out:
        for name in source.namelist():
            member = source.read(name)
            out.writestr(
                zipfile.ZipInfo(name),
                damaged(member, rng) if name == victim else member,
                out.compression,
            )
    return file.getvalue() if victim else damaged(file.getvalue(), rng)


def try_file(path, rng):
    """Whether the file was accepted."""
    others = {"images.json": read_images, "images.csv": read_images, "a.npy": read_arrays}
    try:
        detections = others.get(path.name, read_detections)(path)
    except InputError as error:
        assert "\n" not in str(error)
        return False
    if path.name not in others:
        if rng.random() < 0.5:
            detections.scores = detections.scores / 2  # So that records are written anew.
        format = rng.choice(WRITTEN)
        data = None
        with suppress(DetpostError):
            data = written(detections, format)
        # Not BOP: it rightly refuses to read the rotation of a zero quaternion.
        if data is not None and format != "bop":
            path.with_name("again").write_bytes(data)
            assert len(read_detections(path.with_name("again"), format)) == len(detections)
    return True


SAMPLES = samples()


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files(tmp_path, name, seeds):
    accepted = set()
    for rng in map(random.Random, seeds(150)):
        data = (damaged_npz if name.endswith(".npz") else damaged)(SAMPLES[name], rng)
        (tmp_path / name).write_bytes(data)  # After a failure, this file is the case.
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", DetpostWarning)
            accepted.add(try_file(tmp_path / name, rng))
    assert accepted == {False, True}
