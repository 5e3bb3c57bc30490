"""Fields that other programs use in another sense."""

import json
from pathlib import Path

import pytest
from commandline import invoke

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def converted(record, *flags):
    Path("a.json").write_text(json.dumps([record]))
    done = invoke("convert", "a.json", "--format", "jsonl", *flags)
    return json.loads(done.stdout), done.stderr


def test_roboflows_centres_are_not_taken_for_corners_in_silence():
    record = {"x": 50, "y": 40, "width": 20, "height": 10, "confidence": 0.9}
    record |= {"class": "cat", "class_id": 3}
    assert "--columns cx=x,cy=y" in converted(record)[1]
    row, messages = converted(record, "--columns", "cx=x,cy=y")
    assert row["box"] == [40, 35, 60, 45] and "centre" not in messages


def test_pairs_of_coordinates_are_not_taken_for_triples_in_silence():
    record = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 90, 90], "score": 0.5}
    assert "like coordinates" in converted(record | {"keypoints": list(range(10, 22))})[1]
    assert "like coordinates" not in converted(record | {"keypoints": [10, 20, 2] * 4})[1]
