"""KITTI's lines, on made-up objects."""

from pathlib import Path

import numpy as np
import pytest
from commandline import invoke

from detpost import InputError
from detpost.evaluate import read_truth
from detpost.formats import read_detections

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("error")]

CAR = "Car 0.10 1 -1.33 410.50 170.00 520.25 230.75 1.52 1.63 3.90 -2.70 1.71 18.30 0.47"
WALKER = "Pedestrian 0.00 0 0.21 700.00 140.00 760.00 300.00 1.80 0.50 0.90 1.80 1.47 8.40 -3.14"
REGION = "DontCare -1 -1 -10 50.00 160.00 90.00 190.00 -1 -1 -1 -1000 -1000 -1000 -10"


def write(*files):
    Path("label_2").mkdir()
    for number, lines in enumerate(files):
        Path(f"label_2/{number:06}.txt").write_text("".join(f"{line}\n" for line in lines))


def texts(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def test_the_corners_are_those_of_kittis_own_formula():
    write([CAR])
    h, w, length, *place, turn = map(float, CAR.split()[8:])
    signs = np.array([[a, b, c] for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)]) / 2
    cos, sin = np.cos(turn), np.sin(turn)
    own = np.column_stack([signs[:, 0] * length, -(signs[:, 2] + 0.5) * h, signs[:, 1] * w])
    right, down, forward = (
        own @ np.transpose([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) + place
    ).T

    (box,) = read_detections("label_2/000000.txt").boxes
    cos, sin = np.cos(box[6]), np.sin(box[6])
    corners = (signs * box[3:6]) @ np.transpose([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) + box[
        :3
    ]
    np.testing.assert_allclose(corners, np.column_stack([forward, -right, -down]), atol=1e-12)


@pytest.mark.parametrize("scores", [("", "", ""), (" 0.25", " 0.9", " 0.5")])
@pytest.mark.parametrize("between", ["label_2", "all.npz"])
def test_a_round_trip_changes_nothing(scores, between):
    write([line + score for line, score in zip((CAR, WALKER, REGION), scores, strict=True)], [])
    invoke("convert", "label_2", "-o", "all.npz")
    invoke("convert", between, "-o", "out/", "--format", "kitti")
    assert texts("out") == texts("label_2")


def test_truth_has_all_of_kittis_classes_and_the_columns_of_its_metric():
    write([], [REGION, CAR])
    truth = read_truth(".")
    assert (truth.metric, truth.objects.image_count) == ("kitti", 2)
    assert [truth.classes[n] for n in truth.objects.labels] == ["DontCare", "Car"]
    assert "Cyclist" in truth.classes.values()
    extras = {name: column[1].tolist() for name, column in truth.objects.row_extras.items()}
    box = [410.5, 170, 520.25, 230.75]
    assert extras == {"truncated": 0.1, "occluded": 1, "alpha": -1.33, "image_box": box}


def test_formats_without_3d_boxes_get_the_2d_ones():
    write([CAR])
    invoke("convert", "label_2", "-o", "set.json", "--format", "coco-labels")
    assert read_truth("set.json").objects.boxes.tolist() == [[410.5, 170, 520.25, 230.75]]


def test_a_set_without_sizes_has_upright_boxes():
    line = "cone 0.00 0 0.00 10.00 20.00 30.00 40.00 0.00 0.00 0.00 0.00 0.00 0.00 0.00"
    write([f"{line} 0.5", f"{line} 0.75"])
    assert read_detections("label_2").boxes.tolist() == [[10, 20, 30, 40]] * 2
    invoke("nms", "label_2", "-o", "out/", "--format", "kitti")
    assert texts("out") == {"000000.txt": f"{line} 0.75\n"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([CAR.rpartition(" ")[0], CAR], "line 1: a KITTI line has a class, 14 numbers"),
        ([CAR + " 0.5", CAR], "line 2: it has no score"),
        ([CAR, CAR.replace("3.90", "n/a")], "line 2: l "),
        (["0 2 " + CAR], "line 1"),
    ],
)
def test_a_faulty_line_is_named(lines, message):
    write(lines)
    with pytest.raises(InputError, match=message):
        read_detections("label_2")
