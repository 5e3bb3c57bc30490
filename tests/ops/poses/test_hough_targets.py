"""Training targets, and PoseCNN's layer in detpost.compat."""

import numpy as np
import pytest
from devices import torch_for
from hough_scenes import blank, paint
from numpy.testing import assert_allclose, assert_array_equal

import detpost
from detpost.compat.posecnn import hough_voting

QUARTER_TURN = [0.5**0.5, 0, 0, 0.5**0.5]


def three_objects():
    """Class 2 outvotes class 1 in image 0, at (0.3, 0, 1) and (-0.3, 0, 1). Image 1 has class 1."""
    scene = blank(50, 120, classes=3, images=2)
    scene["extents"][:] = 0.3, 0.2, 0.02
    paint(scene, 1, (30, 25), 14)
    paint(scene, 2, (90, 25), 16)
    return paint(scene, 1, (60, 25), 14, image=1)


def true_pose(image, label, x, quaternion=(1, 0, 0, 0), z=1):
    return [image, label, 0, 0, 0, 0, *quaternion, x, 0, z]


def with_targets(gt, device=None):
    return detpost.hough(**three_objects(), gt=gt, training_targets=True, device=device)


def layer(scene, gt, is_train=1, threshold_vote=-1):
    meta_data = np.zeros((2, 1, 1, 48), np.float32)
    meta_data[..., :9] = scene["intrinsics"].ravel()
    arrays = scene["label_map"], scene["vertex_map"], scene["extents"], meta_data
    return hough_voting(*arrays, np.float32(gt), is_train, threshold_vote, 10)


def test_each_detection_has_nine_moved_rows(device):
    plain = detpost.hough(**three_objects(), device=device)
    detections = with_targets([true_pose(0, 1, -0.3, QUARTER_TURN)], device)
    moves = [(0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1), (0, -1), (-1, 0), (0, 1), (1, 0)]
    expected = [
        box + 0.05 * np.tile(move * (box[2:] - box[:2]), 2) for box in plain.boxes for move in moves
    ]
    assert_allclose(detections.boxes, expected, atol=1e-4)
    assert_array_equal(detections.poses, plain.poses.repeat(9, axis=0))
    assert detections.labels.tolist() == [2] * 9 + [1] * 18
    target = np.zeros((27, 12), np.float32)
    target[9:18, 4:8] = QUARTER_TURN
    assert_array_equal(detections.row_extras["pose_target"], target)
    assert detections.row_extras["pose_weight"].tolist()[9:18] == [[0] * 4 + [1] * 4 + [0] * 4] * 9
    assert detections.row_extras["pose_weight"].sum() == 36
    assert detections.row_extras["domain"].tolist() == [0] * 18 + [1] * 9


def test_the_true_pose_that_overlaps_most_is_taken():
    gt = [true_pose(1, 1, 0.1), true_pose(1, 1, 0.01, (0, 1, 0, 0)), true_pose(1, 1, -0.1)]
    assert with_targets(gt).row_extras["pose_target"][18, 4:8].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    "row",
    [
        true_pose(1, 1, 0.25),
        true_pose(1, 2, 0),
        true_pose(1, 7, 0),
        true_pose(1, 1, 0, z=-1),
        true_pose(1, 1, np.nan),
        true_pose(1, 1, 0, (0, 0, 0, 0)),
    ],
)
def test_a_distant_foreign_or_unusable_pose_is_no_target(row):
    extras = with_targets([row]).row_extras
    assert not extras["pose_weight"].any()
    assert not extras["pose_target"].any()


def test_the_layer_orders_by_class_and_does_not_refine():
    scene = three_objects()
    box, pose, target, weight, domain = layer(scene, [true_pose(0, 1, -0.3)], is_train=0)
    detections = detpost.hough(**scene, refine=False).take([1, 0, 2])
    assert_array_equal(
        box, np.column_stack([[0, 0, 1], [1, 2, 1], detections.boxes, detections.scores])
    )
    assert_array_equal(pose, detections.poses)
    assert (target.shape, box.dtype, domain.dtype) == ((3, 12), np.float32, np.int32)
    assert not (target.any() or weight.any() or domain.any())
    windows = detpost.hough(**scene, refine=False, vote_threshold=30)
    assert len(layer(scene, [], is_train=0, threshold_vote=30)[0]) == len(windows) > 0


def test_the_layer_tries_the_first_true_pose_and_has_one_domain():
    near, far = true_pose(1, 1, 0), true_pose(1, 1, 0.5)
    assert layer(three_objects(), [near, far])[3].sum(axis=1).tolist() == [0] * 18 + [4] * 9
    *_, weight, domain = layer(three_objects(), [far, near])
    assert not (weight.any() or domain.any())
    assert layer(three_objects(), [])[4].tolist() == [1] * 27


@pytest.mark.parametrize("is_train", [0, 1])
def test_the_layer_gives_one_zero_row_for_nothing(is_train):
    results = layer(blank(8, 8, classes=3, images=2), [], is_train)
    assert [array.shape for array in results] == [(1, 7), (1, 7), (1, 12), (1, 12), (1,)]
    assert not any(array.any() for array in results)


def test_the_layer_has_a_zero_gradient(device):
    torch = torch_for(device)
    scene, gt = three_objects(), [true_pose(1, 1, 0)]
    vertex = torch.tensor(scene["vertex_map"], device=device, requires_grad=True)
    label = torch.tensor(scene["label_map"], device=device)
    results = layer({**scene, "label_map": label, "vertex_map": vertex}, gt)
    for tensor, array in zip(results, layer(scene, gt), strict=True):
        assert tensor.device == vertex.device
        assert_array_equal(tensor.detach().cpu(), array)
    (results[0].sum() + results[1].sum()).backward()
    assert torch.equal(vertex.grad, torch.zeros_like(vertex))
