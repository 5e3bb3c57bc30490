from pathlib import Path

import numpy as np
import pytest
from commandline import invoke
from devices import torch_for
from numpy.testing import assert_array_equal

import detpost
from detpost import InputError, Pipeline
from detpost.pipeline.names import camera_matrices

BOXES = np.array([[0, 0, 10, 10], [1, 1, 11, 11], [50, 50, 60, 60]], np.float32)
SCORES = np.array([0.5, 0.9, 0.7], np.float32)
NMS = Pipeline(["nms"])


def test_field_names_need_no_mapping(sample_data):
    rpn = dict(np.load(sample_data / "rpn.npz"))
    expected = detpost.proposals(rpn["scores"], rpn["deltas"], rpn["anchors"], rpn["im_shape"])
    rpn["cls_prob"], rpn["bbox_deltas"] = rpn.pop("scores"), rpn.pop("deltas")
    detections = Pipeline(["proposals"])(rpn)
    assert_array_equal(detections.boxes, expected.boxes)
    assert_array_equal(detections.image_ids, rpn["image_ids"])
    assert sorted(detections.image_extras) == ["image_hw", "ratio"]


def test_inputs_map_every_level_of_a_pyramid(sample_data):
    arrays = dict(np.load(sample_data / "rpn_fpn.npz"))
    renamed = {name.replace("scores", "objectness"): array for name, array in arrays.items()}
    detections = Pipeline(["proposals"], inputs={"scores": "objectness"})(renamed)
    assert_array_equal(detections.source_index, Pipeline(["proposals"])(arrays).source_index)


def test_a_mapping_wins_over_an_array_of_the_stages_own_name():
    pipeline = Pipeline(["nms"], inputs={"scores": "quality"})
    assert pipeline(
        {"boxes": BOXES, "scores": SCORES, "quality": -SCORES}
    ).source_index.tolist() == [0, 2]
    with pytest.raises(InputError, match=r"maps scores to 'quality'.*Did you mean 'qualty'"):
        pipeline({"boxes": BOXES, "scores": SCORES, "qualty": SCORES})


def test_the_only_array_is_taken_whatever_its_name():
    assert NMS({"output0": BOXES, "image_ids": np.array([7])}).source_index.tolist() == [0, 2]
    for arrays in ({"a": BOXES, "b": BOXES}, {"scores": SCORES}):
        with pytest.raises(InputError, match="no array 'boxes'"):
            NMS(arrays)


def test_plain_boxes_may_state_their_format():
    arrays = {"boxes": BOXES[2:], "box_format": np.array("xywh")}
    assert NMS(arrays).boxes.tolist() == [[50, 50, 110, 110]]
    assert not NMS(arrays).image_extras
    assert NMS.with_options({"nms.box_format": "xyxy"})(arrays).boxes.tolist() == [[50, 50, 60, 60]]
    with pytest.raises(InputError, match="the array box_format is wrong"):
        NMS({**arrays, "box_format": np.array("corners")})


def test_meta_data_begins_with_the_camera_matrix():
    meta_data = np.arange(96.0).reshape(2, 1, 1, 48)
    assert_array_equal(camera_matrices(meta_data)[1], np.arange(48, 57).reshape(3, 3))


def test_extras_follow_rows_and_images_through_later_stages():
    arrays = {
        "boxes": np.stack([BOXES, BOXES]),
        "scores": np.stack([SCORES, SCORES[::-1]]),
        "track": np.array([[10, 11, 12], [20, 21, 22]], ">i4"),
        "camera": np.array(["left", "right"]),
        "epoch": np.array(3),
        "strides": np.array([8, 16]),
        "unrelated": np.zeros(7),
    }
    detections = Pipeline(["nms", {"filter": {"score_threshold": 0.6}}])(arrays)
    assert {k: v.tolist() for k, v in detections.row_extras.items()} == {"track": [11, 12, 21]}
    assert detections.row_extras["track"].dtype.isnative
    images = {name: array.tolist() for name, array in detections.image_extras.items()}
    assert images == {"camera": ["left", "right"], "epoch": [3, 3]}


def test_the_config_settles_an_extra_that_could_be_either():
    arrays = {
        "boxes": BOXES,
        "scores": SCORES,
        "image_index": np.array([2, 0, 0]),
        "x": np.arange(3),
    }
    with pytest.raises(InputError, match=r"'x' may belong to either.*extras"):
        NMS(arrays)
    assert Pipeline(["nms"], extras={"x": "row"})(arrays).row_extras["x"].tolist() == [1, 2, 0]
    assert Pipeline(["nms"], extras={"x": "image"})(arrays).image_extras["x"].tolist() == [0, 1, 2]
    dropped = Pipeline(["nms"], extras={"x": "drop"})(arrays)
    assert not dropped.row_extras and not dropped.image_extras


@pytest.mark.parametrize("role", ["row", "image"])
def test_an_extra_must_fit_its_role(role):
    arrays = {"boxes": np.stack([BOXES, BOXES]), "x": np.arange(5)}
    with pytest.raises(InputError, match="'x' is to follow"):
        Pipeline(["nms"], extras={"x": role})(arrays)


@pytest.mark.parametrize(
    ("ids", "message"),
    [([4, 4], "4 more than once"), ([1, 2, 3], "image_ids"), ([0.5, 1], "whole numbers or text")],
)
def test_bad_image_ids(ids, message):
    with pytest.raises(InputError, match=message):
        NMS({"boxes": np.stack([BOXES, BOXES]), "image_ids": np.array(ids)})


def test_a_result_is_an_input_and_keeps_its_source_index():
    first = Pipeline([{"nms": {"iou_threshold": None}}])({"boxes": BOXES, "scores": SCORES})
    assert first.source_index.tolist() == [1, 2, 0]
    for again in (first, first.to_arrays()):
        assert NMS(again).source_index.tolist() == [1, 2]
    with pytest.raises(InputError, match="finished result"):
        Pipeline(["proposals"])(first)


def test_the_roles_of_extras_apply_to_a_result_in_memory():
    given = NMS({"boxes": BOXES, "corners": np.ones((3, 4, 2)), "other": np.ones(3)})
    rescale = {"rescale": {"mode": "stretch", "input_hw": [1, 1], "image_hw": [2, 3]}}
    moved = Pipeline([rescale], extras={"corners": "keypoints", "other": "drop"})(given)
    assert moved.keypoints[0, 0].tolist() == [3, 2, 1] and not moved.row_extras
    assert list(given.row_extras) == ["corners", "other"] and given.keypoints is None


def test_inputs_rename_common_arrays_for_results_and_warn_of_their_own(in_tmp_path):
    NMS({"boxes": np.stack([BOXES, BOXES]), "space": "network"}).save("tiles.npz")
    np.savez("grid.npz", offsets=np.zeros((2, 2)), scene=[7, 8], size=[200, 200])
    Path("c.yaml").write_text(
        "inputs: {parent_ids: scene, image_hw: size, scores: quality}\n"
        "stages: [rescale: {mode: stretch, input_hw: [100, 100]}, merge_tiles]"
    )
    done = invoke("run", "-c", "c.yaml", "tiles.npz", "--with", "grid.npz", "-o", "out.npz")
    merged = detpost.load("out.npz")
    assert (merged.image_ids.tolist(), merged.boxes[0].tolist()) == ([7, 8], [0, 0, 20, 20])
    assert "inputs.scores has no effect" in done.stderr


BOX_MASKS = np.random.default_rng(0).integers(-128, 128, (3, 1, 4, 4), np.int8)
FACTORS = {"scale": np.float32(1 / 256), "zero_point": np.int8(-64)}


def quantised(name):
    return {name: BOX_MASKS, **{f"{name}_{end}": value for end, value in FACTORS.items()}}


def masks_of_a_saved_result(common, *flags):
    NMS({"boxes": BOXES, "scores": SCORES, "image_shape": np.array([64, 64])}).save("boxes.npz")
    np.savez("maps.npz", **common)
    Path("c.yaml").write_text("stages: [masks]")
    invoke("run", "-c", "c.yaml", "boxes.npz", "--with", "maps.npz", "-o", "out.npz", *flags)
    return detpost.load("out.npz").masks.data.tolist()


def test_a_common_array_is_renamed_with_its_scale_and_zero_point(in_tmp_path):
    expected = masks_of_a_saved_result({"box_masks": (BOX_MASKS + 64.0) / 256})
    assert expected != masks_of_a_saved_result({"box_masks": BOX_MASKS})
    assert masks_of_a_saved_result(quantised("out3"), "--set", "inputs.box_masks=out3") == expected


def test_a_displaced_array_takes_its_scale_and_zero_point_with_it(in_tmp_path):
    maps, mapped = np.ones((3, 1, 4, 4), np.float32), ("--set", "inputs.box_masks=refined")
    both = {"refined": maps, **quantised("box_masks")}
    assert masks_of_a_saved_result(both, *mapped) == masks_of_a_saved_result({"box_masks": maps})
    pipeline = Pipeline(["nms", "masks"], inputs={"box_masks": "refined"})
    bound = pipeline.bind({"boxes": BOXES, **both}).arrays
    assert list(bound) == ["boxes", "box_masks"] and bound["box_masks"] is maps


def test_factors_may_be_given_under_the_name_that_the_stage_reads():
    pipeline = Pipeline(["nms", "masks"], inputs={"box_masks": "out3"})
    bound = pipeline.bind({"boxes": BOXES, "out3": BOX_MASKS}, {"box_masks_scale": 0.5}).arrays
    assert bound["box_masks_scale"] == 0.5


def test_field_names_need_no_mapping_beside_a_result():
    common = {"meta_data": np.arange(12.0), "label": np.zeros((1, 4, 4))}
    bound = Pipeline(["correct_depth"]).bind(NMS({"boxes": BOXES}).to_arrays(), common).arrays
    assert_array_equal(bound["intrinsics"], np.arange(9).reshape(3, 3))
    assert bound["label_map"] is common["label"]


def test_a_step_takes_plain_boxes():
    pipeline = Pipeline([{"filter": {"score_threshold": 0.1}}])
    assert pipeline({"boxes": BOXES, "scores": SCORES}).source_index.tolist() == [1, 2, 0]
    with pytest.raises(InputError, match="begin the pipeline with the stage that decodes"):
        pipeline({"pred": BOXES, "logits": SCORES})


def test_a_gathering_stage_takes_a_list_of_inputs():
    inputs = [{"boxes": BOXES[row : row + 1], "scores": SCORES[:1]} for row in (0, 1)]
    detections = Pipeline(["nms", "fuse", {"relabel": {"offset": 4}}])(inputs)
    assert detections.boxes.tolist() == [[0.5, 0.5, 10.5, 10.5]]
    assert detections.labels.tolist() == [4]


def test_with_options_leaves_the_original():
    changed = NMS.with_options({"nms.iou_threshold": 0.9})
    arrays = {"boxes": BOXES, "scores": SCORES}
    assert (len(changed(arrays)), len(NMS(arrays))) == (3, 2)


@pytest.mark.parametrize(
    ("config", "sample"),
    [("yolox_coco", "yolox"), ("ssd_mobilenet_coco", "ssd"), ("detr_coco", "detr")],
)
def test_tensors_give_the_same_bytes_as_tensors(sample_data, device, config, sample):
    torch = torch_for(device)
    arrays, pipeline = dict(np.load(sample_data / f"{sample}.npz")), Pipeline.from_yaml(config)
    expected = pipeline(arrays, device="cpu").to_arrays()
    detections = pipeline({name: torch.as_tensor(a, device=device) for name, a in arrays.items()})
    assert detections.boxes.device.type == detections.labels.device.type == device
    assert {name: a.tobytes() for name, a in detections.to_arrays().items()} == {
        name: a.tobytes() for name, a in expected.items()
    }
