"""Masks and keypoints in COCO JSON, JSON Lines and CSV, with pycocotools as the judge."""

import json

import numpy as np
import pytest

from detpost import DetpostWarning, InputError
from detpost.detections import Ragged
from detpost.evaluate.truth import read_truth
from detpost.formats import read_detections, write_detections
from detpost.formats.text import shapes

coco_mask = pytest.importorskip("pycocotools.mask")

HEIGHT, WIDTH = 37, 52
RECORD = {"image_id": 1, "category_id": 1, "bbox": [9, 9, 5, 5], "score": 0.5}
IMAGES = [{"id": 1, "file_name": "a.jpg", "height": HEIGHT, "width": WIDTH}]
TRIANGLE = [[2.0, 3.0, 40.5, 8.0, 11.0, 30.0]]


def as_json(rle):
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def filled(polygons):
    return as_json(coco_mask.merge(coco_mask.frPyObjects(polygons, HEIGHT, WIDTH)))


def saved(path, content):
    path.write_text(json.dumps(content))
    return path


def written(found, path, format=None):
    write_detections(found, path, format)
    return json.loads(path.read_text())


def read_masks(segmentations, size=(HEIGHT, WIDTH)):
    sizes = np.tile(size, (len(segmentations), 1))
    return shapes.read_masks(shapes.segmentations(segmentations), sizes, str)


def assert_masks(masks, expected):
    texts = shapes.native.write_masks(masks.runs.data, masks.runs.offsets, masks.sizes)
    assert list(map(json.loads, texts)) == expected
    assert masks.areas.tolist() == [coco_mask.area(rle) for rle in expected]
    corners = np.array([coco_mask.toBbox(rle) for rle in expected])
    assert (
        masks.boxes.tolist()
        == np.hstack([corners[:, :2], corners[:, :2] + corners[:, 2:]]).tolist()
    )


@pytest.mark.parametrize("step", [1, 0.5, 0.1, 0.01])
@pytest.mark.parametrize("margin", [0, 30, 3000])
def test_polygons_are_filled_as_by_pycocotools(step, margin):
    rng = np.random.default_rng(margin)

    def polygon():
        points = rng.uniform(-margin, [WIDTH + margin, HEIGHT + margin], (rng.integers(3, 9), 2))
        return ((points / step).round() * step).ravel().tolist()

    outlines = [[polygon() for _ in range(rng.integers(1, 4))] for _ in range(300)]
    assert_masks(read_masks(outlines), list(map(filled, outlines)))


def test_both_kinds_of_run_lengths():
    rng = np.random.default_rng(0)
    bitmaps = [rng.random((HEIGHT, WIDTH)) < share for share in (0, 0.001, 0.02, 0.5, 0.999, 1)]
    expected = [as_json(coco_mask.encode(np.asfortranarray(each, np.uint8))) for each in bitmaps]
    assert any("\\" in rle["counts"] for rle in expected)
    masks = read_masks(expected, (0, 0))
    assert_masks(masks, expected)
    plain = [{"counts": runs.tolist(), "size": [HEIGHT, WIDTH]} for runs in masks.runs]
    assert_masks(read_masks(plain), expected)
    for runs, bitmap in zip(masks.runs, bitmaps, strict=True):
        assert ((np.arange(len(runs)) % 2).repeat(runs) == bitmap.T.ravel()).all()


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({"size": [HEIGHT, WIDTH], "counts": [5]}, "do not add up to 37 by 52"),
        ({"size": [2, 2], "counts": [4]}, "size 2 by 2, but its image has 37 by 52"),
        ({"size": [HEIGHT, WIDTH], "counts": "b'Tl1'"}, "not COCO's run lengths"),
        ({"size": [HEIGHT, WIDTH], "counts": [-1, 1925]}, "whole numbers"),
        ({"counts": "Tl1"}, "needs size and counts"),
        ([[1, 2, 3]], "odd count"),
        ([[1e30, 2, 3, 4, 5, 6]], "too far away"),
        ("mask.png", "neither polygons nor run lengths"),
    ],
)
def test_a_broken_mask_has_its_record_and_cause(tmp_path, segmentation, message):
    annotations = [RECORD, RECORD | {"segmentation": segmentation}]
    path = saved(tmp_path / "a.json", {"images": IMAGES, "annotations": annotations})
    with pytest.warns(DetpostWarning, match=f"record 2: segmentation .*{message}"):
        detections = read_detections(path)
    assert written(detections.replace(scores=detections.scores / 2), tmp_path / "b.json")[1][
        "segmentation"
    ]
    truth = read_truth(path)
    with pytest.raises(InputError, match=rf"annotations\[1\]: segmentation .*{message}"):
        truth.with_masks()


def test_a_small_polygon_cannot_ask_for_much_memory():
    with pytest.raises(InputError, match="too long to fill"):
        read_masks([[[0, 0, 9e7, 0, 9e7, 2]]], (2, 10**8))


@pytest.mark.parametrize("name", ["b.json", "b.jsonl", "b.csv", "b.npz"])
def test_both_outlive_every_format(tmp_path, name):
    points = [1.5, 2.25, 0.5, 3, 4, 0]
    records = [RECORD | {"segmentation": filled(TRIANGLE), "keypoints": points}, RECORD]
    detections = read_detections(saved(tmp_path / "a.json", records))
    assert detections.image_shape.tolist() == [[HEIGHT, WIDTH]] and detections.masks.lengths[1] == 0
    assert detections.keypoints.tolist() == [[points[:3], points[3:]], [[0, 0, 0]] * 2]
    write_detections(detections.replace(scores=detections.scores / 2), tmp_path / name)
    back = written(read_detections(tmp_path / name), tmp_path / "c.json")
    assert back == [records[0] | {"score": 0.25}, RECORD | {"score": 0.25, "keypoints": [0] * 6}]


def test_masks_and_image_extras_outlive_an_image_that_is_only_listed(tmp_path):
    record = {"image": "a.jpg", "segmentation": filled(TRIANGLE), "image.camera": "left"}
    detections = read_detections(saved(tmp_path / "a.json", [record, {"image": "b.jpg"}]))
    write_detections(detections, tmp_path / "b.npz")
    back = read_detections(tmp_path / "b.npz")
    assert back.image_shape.tolist() == [[HEIGHT, WIDTH], [0, 0]]
    assert back.image_extras["camera"].tolist() == ["left", ""]


def test_a_record_whose_mask_or_keypoints_changed_is_written_anew(tmp_path):
    record = RECORD | {"segmentation": filled(TRIANGLE), "keypoints": [1, 2, 1]}
    detections = read_detections(saved(tmp_path / "a.json", [record] * 3))
    detections.keypoints[0] += 1
    detections.masks = Ragged.from_rows(
        [detections.masks[0], [HEIGHT * WIDTH], detections.masks[2]], np.uint32
    )
    first, second, third = written(detections, tmp_path / "b.json")
    assert (first["keypoints"], coco_mask.area(second["segmentation"])) == ([2, 3, 2], 0)
    assert json.dumps(record) in (tmp_path / "b.json").read_text() and third == record


def test_records_without_a_box_get_that_of_pycocotools(tmp_path):
    bare = {key: value for key, value in RECORD.items() if key != "bbox"}
    rle = filled(TRIANGLE)
    detections = read_detections(saved(tmp_path / "a.json", [bare | {"segmentation": rle}]))
    x, y, width, height = coco_mask.toBbox(rle)
    assert detections.boxes.tolist() == [[x, y, x + width, y + height]]
    assert detections.row_extras["area"].tolist() == [coco_mask.area(rle)]
    assert written(detections, tmp_path / "b.json") == [bare | {"segmentation": rle}]
    detections = read_detections(
        saved(tmp_path / "a.json", [bare | {"keypoints": [9, 2, 1, 3, 8, 0]}])
    )
    assert (detections.boxes.tolist(), detections.space) == ([[3, 2, 9, 8]], "image")


def test_polygons_stay_polygons_until_their_mask_changes(tmp_path):
    annotations = [RECORD | {"segmentation": TRIANGLE, "keypoints": [1, 2, 2, 0, 0, 0]}] * 2
    path = saved(tmp_path / "a.json", {"images": IMAGES, "annotations": annotations})
    detections = read_detections(path)
    truth = read_truth(path).with_masks().objects
    assert truth.masks[1].tolist() == detections.masks[1].tolist()
    assert truth.row_extras["num_keypoints"].tolist() == [1, 1]
    detections.masks = Ragged.from_rows([detections.masks[0], [HEIGHT * WIDTH]], np.uint32)
    first, second = written(detections, tmp_path / "b.json", "coco-labels")["annotations"]
    assert (first["segmentation"], coco_mask.area(second["segmentation"])) == (TRIANGLE, 0)
    assert (first["keypoints"], first["num_keypoints"]) == ([1, 2, 2, 0, 0, 0], 1)


def test_polygons_of_results_wait_for_the_size_of_their_image(tmp_path):
    detections = read_detections(saved(tmp_path / "a.json", [RECORD | {"segmentation": TRIANGLE}]))
    assert detections.masks is None
    detections = shapes.with_masks(detections.replace(image_shape=np.array([[HEIGHT, WIDTH]])))
    assert detections.masks[0].tolist() == read_masks([filled(TRIANGLE)]).runs[0].tolist()


@pytest.mark.parametrize("name", ["b.jsonl", "b.csv"])
def test_an_extra_called_keypoints_stays_an_extra(tmp_path, name):
    detections = read_detections(saved(tmp_path / "a.json", [RECORD]))
    detections.row_extras = {"keypoints": np.arange(6.0).reshape(1, 6)}
    write_detections(detections, tmp_path / name)
    back = read_detections(tmp_path / name)
    assert back.keypoints is None and back.row_extras["keypoints"].tolist() == [list(range(6))]
