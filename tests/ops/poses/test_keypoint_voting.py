import numpy as np
import pytest
from made_results import assert_same_bytes
from pose_fields import KEYPOINTS, SHAPE, noisy, placed, render
from scipy.optimize import minimize

import detpost
from detpost import ConfigError, DetpostWarning, InputError, Pipeline

pytestmark = pytest.mark.filterwarnings("error")


def vote(arrays, **options):
    return detpost.keypoint_voting(arrays["label_map"], arrays["vertex_map"], **options)


def misses(detections, objects):
    """(objects, K, 2) from each object's keypoints to the nearest detection's of its class."""
    result = []
    for each in objects:
        offsets = detections.keypoints[detections.labels == each.label, :, :2]
        offsets = offsets - each.project(KEYPOINTS)
        result.append(offsets[np.abs(offsets).sum(axis=(1, 2)).argmin()])
    return np.array(result)


def test_exact_directions_give_the_keypoints_and_the_masks_box(device):
    objects = [placed(np.random.default_rng(0), 7, x=0.17)]
    arrays = render(objects)
    detections = vote(arrays, device=device)
    assert objects[0].project(KEYPOINTS)[:, 0].max() > SHAPE[1]
    assert np.abs(misses(detections, objects)).max() < 1e-3
    y, x = arrays["label_map"].nonzero()
    assert detections.boxes.tolist() == [[x.min(), y.min(), x.max() + 1, y.max() + 1]]
    assert (detections.labels.tolist(), detections.scores.tolist()) == ([7], [1])


def test_a_keypoint_minimises_tukeys_loss_of_the_angles(device):
    objects, arrays = noisy(0)
    detections = vote(arrays, device=device)
    y, x = (arrays["label_map"] == 1).nonzero()
    cut_off = np.sin(2 * np.arccos(0.99))
    for k, (*found, score) in enumerate(detections.keypoints[detections.labels == 1][0]):
        u, v = arrays["vertex_map"][y, x, 2 * k : 2 * k + 2].T
        distances = np.hypot(found[0] - x, found[1] - y)

        def angles(point, u=u, v=v):
            return np.arctan2(point[1] - y, point[0] - x) - np.arctan2(v, u)

        def loss(point, distances=distances, angles=angles):
            close = (1 - (np.sin(angles(point)) / cut_off) ** 2).clip(0) * (
                np.cos(angles(point)) > 0
            )
            return -(close**3 * distances**2 / (distances**2 + 100)).sum()

        best = minimize(loss, objects[0].project(KEYPOINTS)[k], method="Nelder-Mead").x
        assert np.abs(best - found).max() < 0.03
        assert score == pytest.approx((np.cos(angles(found)) > 0.99).mean(), abs=2e-3)


def test_covariances_have_the_size_of_the_errors():
    squares = []
    for seed in range(8):
        objects, arrays = noisy(seed)
        detections = vote(arrays)
        covariances = detections.row_extras["keypoint_covariances"][detections.labels.argsort()]
        errors = misses(detections, objects)
        squares.append(np.einsum("oki,okij,okj->ok", errors, np.linalg.inv(covariances), errors))
    assert 1 < np.mean(squares) < 4  # 2 if they were exact


@pytest.mark.parametrize("seed", range(6))
def test_several_objects_of_a_class(device, seed):
    objects, arrays = noisy(seed, labels=(2, 2, 2))
    detections = vote(arrays, max_instances=8, device=device)
    assert len(detections) == 3 and np.abs(misses(detections, objects)).max() < 1.5
    assert len(vote(arrays, max_instances=2, device=device)) == 2
    assert len(vote(noisy(seed)[1], max_instances=8, device=device)) == 3


def test_layouts_give_the_same_bytes(device):
    _, arrays = noisy(1)
    expected, field = vote(arrays, device="cpu"), arrays["vertex_map"]
    assert_same_bytes(
        vote(arrays | {"vertex_map": field.transpose(2, 0, 1)}, device=device), expected
    )
    swapped = 4 * field.reshape(*SHAPE, -1, 2)[..., ::-1].reshape(field.shape)
    assert_same_bytes(vote(arrays | {"vertex_map": swapped}, y_first=True, device=device), expected)
    by_class = np.concatenate([field * (arrays["label_map"] == c)[..., None] for c in range(4)], -1)
    given = {"label_map": np.uint8(arrays["label_map"]), "vertex_map": by_class}
    given["model_keypoints"] = np.tile(KEYPOINTS, (4, 1, 1))
    assert_same_bytes(Pipeline(["keypoint_voting"])(given, device=device), expected)


def test_pixels_without_a_direction_do_not_vote(device):
    objects, arrays = noisy(2)
    arrays["vertex_map"][::3] = np.nan
    arrays["vertex_map"][:, ::5] = np.inf
    arrays["vertex_map"][..., 4:6] = 0
    with pytest.warns(DetpostWarning, match="most pixels point at none"):
        detections = vote(arrays, device=device)
    assert not detections.keypoints[:, 2].any()
    assert np.abs(np.delete(misses(detections, objects), 2, axis=1)).max() < 1.5


def test_directions_that_never_meet_give_a_warning(device):
    _, arrays = noisy(0)
    with pytest.warns(DetpostWarning, match="meet nowhere"):
        assert not len(vote(arrays | {"vertex_map": np.ones((*SHAPE, 4))}, device=device))
    with pytest.warns(DetpostWarning, match="y_first"):
        vote(arrays, y_first=True, device=device)


def test_small_classes_and_empty_maps_give_nothing(device):
    _, arrays = noisy(0)
    sizes = np.bincount(arrays["label_map"].ravel())[1:]
    assert len(vote(arrays, min_pixels=int(sizes.min()), device=device)) == 2
    for shape in [(0, 9, 9), (2, 0, 9), (2, 9, 9)]:
        detections = detpost.keypoint_voting(
            np.zeros(shape, int), np.ones((*shape, 6)), device=device
        )
        assert detections.keypoints.shape == (0, 3, 3) and detections.image_count == shape[0]


def test_mistakes(device):
    _, arrays = noisy(0)
    maps = {name: arrays[name] for name in ("label_map", "vertex_map")}
    for change, message in [
        ({"label_map": -arrays["label_map"]}, "holds -3"),
        ({"label_map": arrays["label_map"] << 16}, "0 to 65535"),
        ({"label_map": arrays["label_map"].T}, "to match label_map"),
        ({"vertex_map": arrays["vertex_map"][..., 1:]}, "17 channels"),
        (
            {"model_keypoints": np.zeros((3, 9, 3))},
            "model_keypoints has rows for the labels 0 to 2",
        ),
        ({"model_keypoints": np.zeros((4, 8, 3))}, "2 for each of 8"),
    ]:
        with pytest.raises(InputError, match=message):
            Pipeline(["keypoint_voting"])(maps | change, device=device)
    assert (
        vote(arrays | {"label_map": arrays["label_map"] * 999}, device=device).labels.max() == 2997
    )
    with pytest.raises(InputError, match="has 9 keypoints"):
        vote(arrays, centre_keypoint=9)
    with pytest.raises(ConfigError, match="at most 64"):
        vote(arrays, max_instances=65)
