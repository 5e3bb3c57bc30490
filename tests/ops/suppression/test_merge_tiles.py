import numpy as np
import pytest
import rescore_reference as reference
from commandline import invoke
from devices import torch_for
from made_results import assert_same_bytes
from numpy.testing import assert_allclose, assert_array_equal
from rescore_reference import FORMATS, corners, crowd, spoil

import detpost

OFFSETS = np.array([[0, 0], [4, 0], [0, 2**24 + 1], [3, 2**24]])


def tiles_of(boxes, scores, labels=None, count=4, **options):
    index = np.arange(len(boxes)) % count
    detections = detpost.suppress(
        boxes, scores, labels=labels, image_index=index, iou_threshold=None, **options
    )
    return detections.replace(image_ids=np.arange(count))


def moved(tiles):
    shift = np.tile(OFFSETS[tiles.image_index], 4)[:, : tiles.boxes.shape[1]]
    shift[:, 2:] *= tiles.box_format != "rotated"
    return tiles.boxes + shift.astype(np.float64)


def outline(box):
    points = (
        corners(box) if len(box) == 5 else box[[0, 1, 2, 1, 2, 3, 0, 3]] if len(box) == 4 else box
    )
    return points.reshape(4, 2)


@pytest.mark.parametrize("box_format", FORMATS)
@pytest.mark.parametrize("count", [0, 1, 127, 129, 400])
def test_suppressing_and_merging_agree_with_the_definition(device, box_format, count):
    tiles = tiles_of(*crowd(count, count, box_format), box_format=box_format)
    boxes = moved(tiles)
    blamed = reference.suppressors(boxes, tiles.scores, tiles.labels, overlap="ios")
    kept = [row for row, by in blamed.items() if by < 0]
    detections = detpost.merge_tiles(tiles, OFFSETS, overlap="ios", device=device)
    assert_array_equal(detections.boxes, boxes[kept], strict=True)
    assert_array_equal(detections.source_index, tiles.source_index[kept])
    assert_array_equal(detections.row_extras["tile_index"], tiles.image_index[kept])

    merged = detpost.merge_tiles(tiles, OFFSETS, overlap="ios", method="merge", device=device)
    assert_array_equal(merged.scores, detections.scores)
    for row, cover in zip(kept, merged.boxes, strict=True):
        members = [other for other, by in blamed.items() if by == row]
        if not members:
            assert_array_equal(cover, boxes[row])
        own = outline(boxes[row])
        edges = np.array([own[1] - own[0], own[3] - own[0]])
        axes = (edges / np.hypot(*edges.T)[:, None]).T
        points = np.concatenate([outline(boxes[each]) - own[0] for each in [row, *members]]) @ axes
        covered = (outline(cover) - own[0]) @ axes
        for extreme in (np.min, np.max):  # float32 corners are not quite a rectangle's
            assert_allclose(extreme(covered, 0), extreme(points, 0), atol=1e-3)


def test_pieces_on_both_sides_of_a_seam_become_one(device):
    tiles = tiles_of(np.float32([[70, 10, 100, 30], [0, 10, 35, 30]]), [0.5, 0.75], count=2)
    options = {"method": "merge", "overlap": "ios", "device": device}
    detections = detpost.merge_tiles(tiles, [[0, 0], [80, 0]], **options)
    assert (detections.boxes.tolist(), detections.scores.tolist()) == ([[70, 10, 115, 30]], [0.75])
    assert len(detpost.merge_tiles(tiles, [[0, 0], [85, 0]], **options)) == 2
    detections = detpost.merge_tiles(tiles, [[0, 0], [85, 0]], inclusive=True, **options)
    assert detections.boxes.tolist() == [[70, 10, 120, 30]]


@pytest.mark.parametrize("box_format", FORMATS)
def test_bad_values_and_a_cap_give_the_same_bytes(device, box_format):
    boxes, scores, labels = crowd(2000, 1, box_format)
    tiles = tiles_of(boxes, scores, labels, box_format=box_format)
    tiles.boxes, tiles.scores = spoil(tiles.boxes, tiles.scores)
    options = {"method": "merge", "parent_ids": [9, 4, 9, 4], "iou_threshold": 0.1}
    detections = detpost.merge_tiles(tiles, OFFSETS, device=device, max_detections=50, **options)
    assert detections.image_ids.tolist() == [9, 4]
    assert np.isfinite(detections.boxes).all()
    whole = detpost.merge_tiles(tiles, OFFSETS, device="cpu", **options)
    assert_same_bytes(detections, detpost.filter(whole, max_detections=50))


def test_tile_names():
    tiles = tiles_of(np.float32([[2, 4, 6, 8, 30]] * 3), [3, 2, 1], count=3, box_format="rotated")
    tiles.image_ids = np.array(["b__x__0.5__10___20", "a__1__0___0.png", "b__x__1__22___44"])
    detections = detpost.merge_tiles(tiles)
    assert detections.image_ids.tolist() == ["b__x", "a"]
    assert detections.boxes.tolist() == [[24, 48, 12, 16, 30], [24, 48, 6, 8, 30], [2, 4, 6, 8, 30]]
    tiles.image_ids[0] = "c__1024__10___20"
    with pytest.raises(detpost.InputError, match="set ignore_rate"):
        detpost.merge_tiles(tiles)
    assert detpost.merge_tiles(tiles, ignore_rate=True).boxes[0].tolist() == [12, 24, 6, 8, 30]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "there is no array 'offsets', and the id 0 is not a tile name"),
        ({"offsets": OFFSETS[:3]}, r"offsets must have shape \(4, 2\)"),
        ({"offsets": OFFSETS * np.nan}, "tile 0 lacks a finite offset"),
        ({"offsets": OFFSETS, "tile_scales": [1, 0, 1, 1]}, "tile 1 lacks"),
        ({"offsets": OFFSETS, "parent_ids": 0.5}, "whole numbers or text"),
        ({"offsets": OFFSETS, "parent_ids": ["a", "", "a", "b"]}, "empty parent id"),
    ],
)
def test_mistakes(arrays, message):
    with pytest.raises(detpost.InputError, match=message):
        detpost.merge_tiles(tiles_of(*crowd(8)), **arrays)


def test_boxes_that_are_not_in_the_pixels_of_the_tile():
    tiles = tiles_of(*crowd(8))
    with pytest.raises(detpost.InputError, match="rescale"):
        detpost.merge_tiles(tiles.replace(space="unit"), OFFSETS)
    sizes = {"input_hw": np.full((4, 2), 640), "image_hw": np.full((4, 2), 1024)}
    for extras in ({"ratio": np.full(4, 0.5)}, sizes):
        with pytest.warns(detpost.DetpostWarning, match="rescale"):
            detpost.merge_tiles(tiles.replace(space="network", image_extras=extras), OFFSETS)


def test_offsets_come_from_each_file_or_from_one(tmp_path):
    boxes, scores = (array.reshape(4, 2, *array.shape[1:]) for array in crowd(8)[:2])
    tiles = detpost.suppress(boxes, scores, iou_threshold=None)
    expected = detpost.merge_tiles(tiles, OFFSETS, method="merge", overlap="ios")
    for folder in ("own", "bare"):
        (tmp_path / folder).mkdir()
        for at in range(4):
            more = {"offsets": OFFSETS[at]} if folder == "own" else {}
            np.savez(tmp_path / folder / f"{at}.npz", boxes=boxes[at], scores=scores[at], **more)
    np.savez(tmp_path / "all.npz", offsets=OFFSETS)
    for inputs in ([tmp_path / "own"], [tmp_path / "bare", "--with", tmp_path / "all.npz"]):
        invoke("run", "--config", "merge_tiles", *inputs, "-o", tmp_path / "out.npz")
        assert_same_bytes(detpost.load(tmp_path / "out.npz"), expected)


def test_dota_files_in_and_out(tmp_path):
    (tmp_path / "tiles").mkdir()
    lines = ["P1__1.0__0___0 0.5 90 0 99 0 99 9 90 9", "P1__1.0__80___0 0.75 10 0 20 0 20 9 10 9"]
    (tmp_path / "tiles" / "Task1_ship.txt").write_text("\n".join(lines))
    output = ["--format", "dota", "-o", f"{tmp_path}/out/"]
    invoke("run", "--config", "merge_tiles_dota", tmp_path / "tiles", *output)
    merged = (tmp_path / "out" / "Task1_ship.txt").read_text()
    assert merged == "P1 0.75 90.0 0.0 100.0 0.0 100.0 9.0 90.0 9.0\n"


def test_tensors_stay_tensors(place):
    torch = torch_for(place)
    options = {"tile_scales": [1, 1.1, 0.7, 1], "method": "merge"}
    tiles = tiles_of(*[torch.tensor(array, device=place) for array in crowd(200)])
    detections = detpost.merge_tiles([tiles.images(0, 1), tiles.images(1, 4)], OFFSETS, **options)
    assert detections.boxes.device.type == place
    assert_same_bytes(detections, detpost.merge_tiles(tiles.numpy(), OFFSETS, **options))
