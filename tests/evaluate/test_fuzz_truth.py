"""Damaged ground truth and models are scored or refused. DETPOST_FUZZ_ROUNDS makes this longer."""

import json
import os
import random
import re
import warnings

import pytest
from labelled import posed
from made_truth import FILES, NAMES, SIZES, perfect, ply

from detpost import DetpostError
from detpost.evaluate import evaluate, read_classes, read_models, read_truth
from detpost.formats import read_detections, write_detections
from detpost.formats.text import records
from detpost.formats.text.shapes import with_masks

ROUNDS = int(os.environ.get("DETPOST_FUZZ_ROUNDS", "60"))
WORDS = [
    b"",
    b"nan",
    b"-1",
    b"1e999",
    b"1e30",
    b"9" * 30,
    b"null",
    b"[]",
    b"{}",
    b'"x"',
    b"true",
    b"\n",
]
SHAPES = """<annotations><image name="a.png" width="400" height="300">
<mask label="o" rle="0, 3, 1, 2" left="7" top="4" width="3" height="2" group_id="1"/>
<polygon label="o" points="1,1;9,1;5,8" group_id="1"/>
<ellipse label="e" cx="9" cy="9" rx="3" ry="2"/></image></annotations>"""
POSE = {"obj_id": 1, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_m2c": [0, 0, 900]}


def boxes(path):
    evaluate(perfect(class_names=NAMES, image_shape=SIZES), read_truth(path.parent)).to_dict()


def converted(path):
    detections = read_detections(path)
    detections = with_masks(detections.replace(image_shape=SIZES[[0] * detections.image_count]))
    name = "kitti" if "alpha" in detections.row_extras else "yolo"
    write_detections(records.forget(detections), path.with_name("out"), name)


def poses(path):
    evaluate(posed([(1, 1, 1, [1, 0, 0, 0, 0, 0, 1])]), read_truth(path)).to_dict()


CASES = {kind: (files, boxes) for kind, files in FILES.items()} | {
    "bop": ({"scene_gt.json": json.dumps({"1": [POSE]})}, poses),
    "polygons": (
        {"a.txt": "0 0.1 0.1 0.5 0.1 0.6 0.5 0.3 0.7 0.1 0.4 0.9\n1 0.5 0.5 0.2 0.2 0.8"},
        converted,
    ),
    "keypoints": ({"a.txt": "0 0.5 0.5 0.4 0.4 0.45 0.45 2 0 0 0 0.6 0.6 1\n" * 2}, converted),
    "kitti": (
        {"a.txt": "Car 0.1 1 -1.3 41 17 52 23 1.5 1.6 3.9 -2.7 1.7 18.3 0.4\n" * 2},
        converted,
    ),
    "cvat shapes": ({"a.xml": SHAPES}, converted),
    "data.yaml": (
        {
            "data.yaml": "val: [.]\nkpt_shape: [1, 3]\nnames: {0: a}",
            "a.txt": "0 .5 .5 .2 .2 .5 .5 2",
        },
        read_truth,
    ),
    "text ply": ({"1.ply": ply(None)}, read_models),
    "binary ply": ({"1.ply": ply("<")}, read_models),
    "xyz": ({"1.xyz": "0 0 0.1\n0.1 0 0\n"}, read_models),
    "names": ({"data.yaml": "names:\n  0: ship\n  1: plane\n"}, read_classes),
}


def damaged(data, rng):
    pattern = rng.choice([rb"[\w.]+", rb'"[^"]*"|[\w.]+|\[[^]]*]'])
    start, stop = rng.choice([word.span() for word in re.finditer(pattern, data)])
    at = rng.randrange(len(data))
    flipped = data[:at] + bytes([rng.randrange(256)]) + data[at + 1 :]
    return rng.choice([data[:at], flipped, *[data[:start] + rng.choice(WORDS) + data[stop:]] * 4])


@pytest.mark.parametrize("kind", CASES)
def test_only_our_own_errors_come_out(kind, tmp_path):
    files, use = CASES[kind]
    files = {
        name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    (name, data), *_ = files.items()
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        (tmp_path / name).write_bytes(damaged(data, rng))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                use(tmp_path / name)
        except DetpostError:
            refused += 1
    assert 0 < refused < ROUNDS
