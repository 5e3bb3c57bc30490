"""Masks and keypoints in label files."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke
from labelled import detections as made
from PIL import Image
from pycocotools import mask as coco_masks

from detpost import DetpostWarning
from detpost.detections import masks
from detpost.evaluate import read_truth
from detpost.evaluate.frames import in_one_frame
from detpost.formats import read_detections, read_images, write_detections

pytestmark = pytest.mark.usefixtures("in_tmp_path")

HEIGHT, WIDTH = 37, 53
RING = np.array([[1, 1, 1, 0, 1], [1, 0, 1, 0, 0], [1, 1, 1, 0, 0]], bool)


@pytest.fixture(autouse=True)
def sizes(in_tmp_path):
    Path("sizes.csv").write_text(f"id,width,height\na,{WIDTH},{HEIGHT}\n")


def in_pixels(folder):
    invoke("convert", folder, "--images", "sizes.csv", "-o", "pixels.npz")
    return read_detections("pixels.npz")


def bitmaps(detections):
    return masks.to_bitmaps(detections.masks, HEIGHT, WIDTH)


def test_yolo_polygons_are_filled_as_pycocotools_does_and_keep_their_corners():
    corners = [0.125, 0.25, 0.75, 0.125, 0.875, 0.5, 0.5, 1.0, 0.375, 0.5]
    Path("labels").mkdir()
    Path("labels/a.txt").write_text(f"0 {' '.join(map(str, corners))}\n1 0.5 0.5 0.25 0.25\n")
    polygon = (np.reshape(corners, (-1, 2)) * [WIDTH, HEIGHT]).ravel().tolist()
    expected = coco_masks.decode(coco_masks.frPyObjects([polygon], HEIGHT, WIDTH))[..., 0]
    truth = read_truth("labels", images=read_images("sizes.csv")).with_masks()
    for detections in (truth.objects, in_pixels("labels")):
        np.testing.assert_array_equal(bitmaps(detections), [expected, 0 * expected])
    invoke("convert", "pixels.npz", "-o", "set.json", "--format", "coco-labels")
    first, second = json.loads(Path("set.json").read_text())["annotations"]
    assert (first["segmentation"], first["area"]) == ([polygon], expected.sum())
    assert "segmentation" not in second

    printed = invoke("convert", "labels").stdout.splitlines()
    assert [json.loads(line)["unit_polygon"] for line in printed] == [corners, []]
    invoke("convert", "labels", "-o", "unit.npz")
    for source in ("set.json", "unit.npz"):
        assert "no mask" in invoke("convert", source, "-o", "out/", "--format", "yolo").stderr
        assert list(map(float, Path("out/a.txt").read_text().split()[:11])) == [0, *corners]
    invoke("convert", "labels", "-o", "out/", "--format", "yolo-boxes")
    assert Path("out/a.txt").read_text().startswith("0 0.5 0.5625 0.75 0.875\n")


def test_any_mask_comes_back_from_yolo_text_as_the_same_pixels():
    rng = np.random.default_rng(0)
    noise = [rng.random((HEIGHT, WIDTH)) < share for share in (0.002, 0.05, 0.5, 0.95, 1)]
    blocks = [
        (rng.random((10, 14)) < 0.4).repeat(4, 0).repeat(4, 1)[:HEIGHT, :WIDTH] for _ in range(9)
    ]
    expected = np.array(noise + blocks)
    detections = made([("a", 0, 1 / (2 + n), [0, 0, 9, 9]) for n in range(len(expected))])
    detections.masks, detections.image_shape = (
        masks.from_bitmaps(expected),
        np.array([[HEIGHT, WIDTH]]),
    )
    with pytest.warns(DetpostWarning, match="no box beside a polygon"):
        write_detections(detections, "labels/", "yolo")
    back = in_pixels("labels")
    np.testing.assert_array_equal(bitmaps(back), expected)
    np.testing.assert_array_equal(back.scores, detections.scores)


def test_keypoints_go_through_yolo_text_and_reach_the_truth_in_pixels():
    points = np.array([[[12, 11, 2], [0, 0, 0], [25, 19, 1], [28, 22, 2]]], np.float32)
    detections = made([("a", 0, 1, [10, 10, 30, 25])], image_shape=np.array([[HEIGHT, WIDTH]]))
    write_detections(detections.replace(keypoints=points), "labels/", "yolo")
    assert len(Path("labels/a.txt").read_text().split()) == 5 + 4 * 3
    np.testing.assert_allclose(in_pixels("labels").keypoints, points, rtol=1e-6)
    _, truth = in_one_frame(detections, read_truth("labels"), np.array([0]))
    np.testing.assert_allclose(truth.objects.keypoints, points, rtol=1e-6)


def test_the_bitmaps_of_cvat_and_labelme():
    mask = '<mask label="o" rle="0, 3, 1, 2, 1, 1, 2, 3, 2" left="7" top="4" width="5" height="3"/>'
    image = f'<image name="a.png" width="{WIDTH}" height="{HEIGHT}">{mask}</image>'
    Path("cvat.xml").write_text(f"<annotations>{image}</annotations>")
    Image.fromarray(RING.astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    shape = {"label": "o", "shape_type": "mask", "points": [[7, 4], [11, 6]]}
    shape["mask"] = base64.b64encode(png.getvalue()).decode()
    Path("a.json").write_text(
        json.dumps({"shapes": [shape], "imageHeight": HEIGHT, "imageWidth": WIDTH})
    )
    for detections in map(read_detections, ("cvat.xml", "a.json")):
        assert detections.boxes.tolist() == [[7, 4, 12, 7]]
        np.testing.assert_array_equal(bitmaps(detections)[0], np.pad(RING, ((4, 30), (7, 41))))
