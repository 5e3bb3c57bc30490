"""The unit of a rotated box's angle in CSV and JSON, which only detpost's own files settle."""

import json
from pathlib import Path

import numpy as np
import pytest
from commandline import crowd, invoke

import detpost
from detpost.formats import read_arrays, write_detections

CORNERS, SCORES = crowd(0).values()
DEGREES = np.linspace(-170, 170, len(SCORES))
UNITS = {
    "cw_degrees": DEGREES,
    "ccw_degrees": -DEGREES,
    "cw_radians": np.radians(DEGREES),
    "ccw_radians": -np.radians(DEGREES),
}
NAMES = ["a.csv", "a.jsonl", "a.json"]

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def write(name, angles, image=1):
    """Long, thin boxes, whose overlaps depend on their angles. Returns them."""
    boxes = np.c_[CORNERS[:, :2] / 4, np.tile([60, 10], (len(angles), 1)), angles]
    rows = list(zip(boxes.tolist(), SCORES.tolist(), strict=True))
    common = {"image_id": image, "label": 0, "box_format": "rotated"}
    objects = [json.dumps({**common, "box": box, "score": score}) for box, score in rows]
    cells = [",".join(map(str, [image, *box, score])) for box, score in rows]
    texts = {
        ".csv": "\n".join(["image_id,cx,cy,w,h,angle,score", *cells]),
        ".jsonl": "\n".join(objects),
        ".json": f"[{', '.join(objects)}]",
    }
    Path(name).write_text(texts[Path(name).suffix])
    return boxes


def read(name, angle):
    return detpost.Detections.from_arrays(read_arrays(name, angle=angle))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("unit", UNITS)
def test_angles_are_converted_as_those_of_arrays_are(name, unit):
    boxes = write(name, UNITS[unit])
    pipeline = detpost.Pipeline([{"nms": {"box_format": "rotated", "angle": unit}}])
    arrays = read_arrays(name, angle=unit)
    detections, expected = pipeline(arrays), pipeline({"boxes": boxes, "scores": SCORES})
    assert 5 < len(detections) < len(boxes)
    np.testing.assert_array_equal(detections.source_index, expected.source_index)
    np.testing.assert_array_equal(detections.boxes, expected.boxes)


@pytest.mark.parametrize("name", ["own.csv", "own.jsonl", "own.npz"])
def test_our_own_files_are_in_degrees(name):
    write("a.json", UNITS["cw_radians"])
    detections = read("a.json", "cw_radians")
    write_detections(detections, name)
    np.testing.assert_array_equal(read(name, "cw_radians").boxes, detections.boxes)
    assert "angle has no effect" in invoke("nms", name, "--angle", "cw_radians").stderr
    assert "drop --box-format" in invoke("iou", name, "--angle", "cw_radians", status=1).stderr


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_output_never_mixes_units(name):
    write(name, UNITS["cw_radians"])
    detections, out = read(name, "cw_radians"), Path(f"out_{name}")
    write_detections(detections, out)
    assert sorted(out.read_text().splitlines()) == sorted(Path(name).read_text().splitlines())

    detections.scores[-1] /= 2
    write_detections(detections, out)
    np.testing.assert_array_equal(read(out, None).boxes, detections.boxes)


def test_degrees_given_as_radians_are_doubted():
    write("a.csv", DEGREES)
    with pytest.warns(detpost.DetpostWarning, match="set angle to cw_degrees"):
        read("a.csv", "cw_radians")


def test_iou_takes_one_unit_for_text_and_arrays():
    boxes = write("a.csv", UNITS["ccw_radians"])
    np.save("b.npy", boxes)
    done = invoke("iou", "a.csv", "b.npy", "--angle", "ccw_radians", "-o", "iou.npy")
    ranked = boxes[np.argsort(-SCORES)]
    expected = detpost.iou(ranked, boxes, box_format="rotated", angle="ccw_radians")
    np.testing.assert_array_equal(np.load("iou.npy"), expected)
    assert done.stderr == ""


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stage", ["nms", "soft_nms", "fuse"])
def test_the_first_stage_gives_the_unit(name, stage):
    found = []
    for unit in ("cw_degrees", "ccw_radians"):
        write(name, UNITS[unit])
        Path("c.yaml").write_text(f"stages: [{stage}: {{angle: {unit}}}]")
        assert invoke("run", "-qc", "c.yaml", name, "-o", "out.npz").stderr == ""
        found.append(detpost.load("out.npz"))
    np.testing.assert_array_equal(found[0].source_index, found[1].source_index)
    np.testing.assert_allclose(found[0].boxes, found[1].boxes, atol=1e-9)  # radians round


def test_a_pipe_of_several_files_has_one_unit():
    for image in (1, 2):
        write(f"{image}.jsonl", UNITS["cw_radians"], image)
    write_detections(read("2.jsonl", "cw_radians"), "2.npz")
    printed = invoke("nms", "1.jsonl", "2.npz", "--angle", "cw_radians").stdout
    angles = np.reshape([json.loads(line)["box"][4] for line in printed.splitlines()], (2, -1))
    np.testing.assert_array_equal(angles[0], angles[1])
