"""Keypoints, masks, 3D boxes and long text, in files and through the stages."""

import json

import numpy as np
import pytest
from commandline import invoke
from made_results import assert_same, assert_same_bytes, made_result

import detpost
from detpost import Detections, DetpostWarning, InputError, Pipeline
from detpost.detections import Ragged, concatenate, masks

ROLES = {"kps": "keypoints", "seg": "masks"}


def painted(boxes, frame, **more):
    """Boxes whose keypoints are their corners, and whose masks fill them."""
    boxes = np.array(boxes, np.float32)
    y, x = np.indices(frame) + 0.5
    seg = np.array([(x1 < x) & (x < x2) & (y1 < y) & (y < y2) for x1, y1, x2, y2 in boxes])
    scores = np.linspace(0.5, 0.9, len(boxes))
    return {"boxes": boxes, "scores": scores, "kps": boxes.reshape(-1, 2, 2), "seg": seg, **more}


def read(arrays, *stages):
    return Pipeline([{"nms": {"iou_threshold": None}}, *stages], extras=ROLES)(arrays)


def assert_fit_their_boxes(detections):
    detections = detections.numpy()
    assert len(detections) and not {"kps", "seg"} & detections.row_extras.keys()
    np.testing.assert_allclose(detections.keypoints[..., :2].reshape(-1, 4), detections.boxes)
    assert (detections.keypoints[..., 2] == 1).all()
    for row, frame in enumerate(detections.image_shape[detections.image_index].astype(int)):
        expected = painted(detections.boxes[[row]], frame)["seg"]
        np.testing.assert_array_equal(masks.to_bitmaps(detections.masks[[row]], *frame), expected)


BOXES = [[2, 10, 8, 14], [10, 12, 30, 20], [0, 8, 32, 24]]


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("mode", ["stretch", "letterbox_top_left", "letterbox_center"])
@pytest.mark.parametrize("space", ["network", "unit"])
def test_rescale_moves_them(mode, space, tensors):
    arrays = painted(BOXES, (32, 32), image_hw=np.array([48, 96]))
    if space == "unit":
        arrays |= {name: arrays[name] / 32 for name in ("boxes", "kps")}
    if tensors:
        arrays = {n: pytest.importorskip("torch").as_tensor(a) for n, a in arrays.items()}
    stage = {"rescale": {"mode": mode, "input_hw": [32, 32]}}
    assert_fit_their_boxes(read(arrays | {"space": np.array(space)}, stage))


def test_clipping_and_absent_keypoints():
    points = [[[0, 0, 0], [40, 1, 0.5], [8, 16, 0]]]
    arrays = {"boxes": [[0, 0, 9, 9]], "kps": points, "image_hw": [16, 32], "input_hw": [32, 32]}
    moved = read(arrays, {"rescale": {"mode": "letterbox_center"}})
    assert moved.keypoints.tolist() == [[[0, 0, 0], [40, -7, 0.5], [8, 8, 0]]]
    clipped = read(arrays, {"rescale": {"mode": "letterbox_center", "clip": True}})
    assert clipped.keypoints.tolist() == [[[0, 0, 0], [32, 0, 0.5], [8, 8, 0]]]


def test_points_that_are_not_declared_stay_and_are_warned_of():
    arrays = {"boxes": BOXES, "landmarks": np.ones((3, 10)), "embedding": np.ones((3, 8))}
    pipeline = Pipeline([{"rescale": {"mode": "stretch", "input_hw": [9, 9], "image_hw": [3, 3]}}])
    with pytest.warns(DetpostWarning, match="extras.landmarks=keypoints") as warned:
        assert (pipeline(arrays).row_extras["landmarks"] == 1).all()
    assert len(warned) == 1
    saved = Pipeline(["nms"])(arrays).to_arrays()
    declared = pipeline.with_options({"extras.landmarks": "keypoints", "extras.embedding": "drop"})
    np.testing.assert_allclose(declared(saved).keypoints, np.full((3, 5, 3), [1 / 3, 1 / 3, 1]))
    assert not declared(saved).row_extras


def test_a_row_of_twelve_numbers_may_be_six_points_or_four():
    with pytest.raises(InputError, match=r"\(N, K, 2\)"):
        read({"boxes": BOXES, "kps": np.ones((3, 12))})


def test_tiles_and_fusion():
    tiles = [read(painted(BOXES[:2], (32, 32))), read(painted(BOXES[1:], (32, 32)))]
    whole = detpost.merge_tiles(tiles, [[0, 0], [40, 8]], tile_scales=[1, 0.5])
    assert whole.image_shape.tolist() == [[80, 144]]
    assert_fit_their_boxes(whole)
    assert_fit_their_boxes(detpost.merge_tiles(tiles, [[0, 0], [40, 8]], parent_hw=[30, 60]))
    fused = detpost.fuse(tiles)
    assert len(fused) == 3
    assert_fit_their_boxes(fused)


def test_a_merged_mask_is_the_union():
    left, right = [[20, 4, 32, 9], [0, 20, 5, 25]], [[0, 4, 20, 9], [25, 25, 30, 30]]
    tiles = [read(painted(boxes, (32, 32))) for boxes in (left, right)]
    whole = detpost.merge_tiles(tiles, [[0, 0], [22, 0]], method="merge", overlap="ios")
    assert whole.boxes.tolist() == [[0, 20, 5, 25], [47, 25, 52, 30], [20, 4, 42, 9]]
    expected = painted(whole.boxes, (32, 54))["seg"]
    np.testing.assert_array_equal(masks.to_bitmaps(whole.masks, 32, 54), expected)


def test_they_follow_indexing_joining_and_files(tmp_path):
    parts = [read(painted(BOXES[n:], (32, 32 + n), image_ids=[n])) for n in range(3)]
    whole = concatenate(parts)
    assert_fit_their_boxes(whole.take([5, 0, 3]))
    assert_fit_their_boxes(detpost.suppress(whole, iou_threshold=0.1))
    for n, part in enumerate(parts):
        part.save(tmp_path / f"{n}.npz")
    whole.save(tmp_path / "whole")
    invoke("convert", tmp_path / "*.npz", "-o", tmp_path / "merged", "--format", "npz")
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "whole").read_bytes()
    assert_same_bytes(detpost.load(tmp_path / "whole"), whole)
    assert np.load(tmp_path / "whole")["format_version"] == 2


def test_a_part_without_them_has_absent_ones():
    whole = concatenate([made_result(space="unknown"), read(painted(BOXES, (32, 32)))])
    assert whole.masks.lengths[:5].tolist() == [0] * 5 and not whole.keypoints[:5].any()
    assert_fit_their_boxes(Detections.from_arrays(whole.to_arrays()).images(3, 4))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("masks", lambda a: a + 1, "add up"),
        ("offsets.masks", lambda a: a[::-1], "ascend"),
        ("keypoints", lambda a: a[..., :2], "shape"),
    ],
)
def test_damaged_fields_are_refused(name, change, message):
    arrays = read(painted(BOXES, (32, 32))).to_arrays()
    with pytest.raises(InputError, match=message):
        Detections.from_arrays(arrays | {name: change(arrays[name])})


def test_3d_boxes(tmp_path):
    cuboids = made_result(columns=7)
    cuboids.save(tmp_path / "a.npz")
    assert_same(detpost.load(tmp_path / "a.npz"), cuboids)
    arrays = cuboids.to_arrays()
    assert (arrays["box_format"], arrays["format_version"]) == ("box3d", 2)
    with pytest.raises(InputError, match="box3d"):
        Detections.from_arrays({"boxes": cuboids.boxes})
    assert "3D" in invoke("convert", tmp_path / "a.npz", "--format", "coco", status=1).stderr


def test_one_long_text_pads_nothing(tmp_path):
    notes = ["é" * 50_000, *map(str, range(999))]
    made = made_result([1], [1000], row_extras={"note": Ragged.from_texts(notes)})
    made.save(tmp_path / "a.npz")
    assert (tmp_path / "a.npz").stat().st_size < 200_000
    assert detpost.load(tmp_path / "a.npz").take([7, 0]).row_extras["note"].tolist() == [
        notes[7],
        notes[0],
    ]
    lines = invoke("convert", tmp_path / "a.npz").stdout.splitlines()
    assert [json.loads(line)["note"] for line in lines] == notes
    made.take(slice(1, None)).save(tmp_path / "short.npz")
    short = np.load(tmp_path / "short.npz")
    assert (short["format_version"], short["row.note"].tolist()) == (1, notes[1:])


def test_a_large_unused_array_is_warned_of(tmp_path):
    np.savez(tmp_path / "a.npz", boxes=BOXES, depth=np.zeros((1, 240, 320), np.uint16))
    command = ["nms", tmp_path / "a.npz", "-o", tmp_path / "b.npz"]
    assert "extras.depth=drop" in invoke(*command).stderr
    assert "warning" not in invoke(*command, "--set", "extras.depth=image").stderr


def test_an_empty_frame_among_others(tmp_path):
    np.savez(tmp_path / "0.npz", boxes=[], scores=[], track=[], kps=[], seg=[])
    np.savez(tmp_path / "1.npz", **painted(BOXES, (32, 32), track=[7, 8, 9]))
    roles = ["--set", "extras.kps=keypoints", "--set", "extras.seg=masks"]
    done = invoke("nms", tmp_path, *roles, "-o", tmp_path / "out", "--format", "npz")
    whole = detpost.load(tmp_path / "out")
    assert "warning" not in done.stderr and whole.image_count == 2
    assert whole.row_extras["track"].tolist() == [9, 8, 7]
    assert_fit_their_boxes(whole)
