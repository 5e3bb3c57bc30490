import numpy as np
import pytest
from pose_fields import CAMERA, RADII, noisy

import detpost
from detpost import DetpostWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")

_DIRECTIONS = np.random.default_rng(0).normal(size=(3000, 3))
POINTS = _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True) * RADII


@pytest.fixture
def scene():
    """True translations, detections that are 10% too far, and the arrays."""
    objects, arrays = noisy(0)
    detections = detpost.dense_pnp(arrays["label_map"], arrays["coordinate_map"], CAMERA)
    objects = [objects[label - 1] for label in detections.labels]
    poses = np.float32([[*np.roll(o.rotation.as_quat(), 1), *o.translation] for o in objects])
    far = detections.replace(poses=poses * np.float32([1, 1, 1, 1, 1.1, 1.1, 1.1]))
    return poses, far, arrays


def corrected(detections, arrays, depth=None, **options):
    depth = arrays["depth_map"] if depth is None else depth
    return detpost.correct_depth(detections, depth, arrays["label_map"], CAMERA, **options)


@pytest.mark.parametrize("surface", ["points", "coordinate_map"])
def test_a_pose_moves_to_the_measured_surface(scene, surface):
    poses, far, arrays = scene
    depth = np.uint16(np.round(1000 * arrays["depth_map"]))
    depth[::3], depth[:, ::7] = 0, 5000
    model = {surface: arrays.get(surface, POINTS)}
    detections = corrected(far, arrays, depth, depth_scale=0.001, **model)
    assert np.abs(detections.poses - poses).max() < 0.001
    assert detections.row_extras["depth_shift"] == pytest.approx(-0.1 * poses[:, 6], abs=0.001)


def test_without_measurements_a_pose_stays_and_says_so(scene):
    poses, far, arrays = scene
    depth = np.where(arrays["label_map"] == far.labels[0], np.nan, arrays["depth_map"])
    with pytest.warns(DetpostWarning, match=f"class {far.labels[0]} have too few pixels"):
        detections = corrected(far, arrays, depth, points=POINTS)
    assert np.isnan(detections.row_extras["depth_shift"]).tolist() == [True, False, False]
    assert np.abs(detections.poses - [far.poses[0], *poses[1:]]).max() < 0.001


def test_mistakes(scene):
    _, far, arrays = scene
    for model in ({"points": POINTS}, {"coordinate_map": arrays["coordinate_map"]}):
        with pytest.warns(DetpostWarning, match="depth_scale"):
            corrected(far, arrays, arrays["depth_map"] * 1000, **model)
    with pytest.raises(InputError, match="an array points"):
        corrected(far, arrays)
    with pytest.raises(InputError, match="to match label_map"):
        corrected(far, arrays, arrays["depth_map"].T, points=POINTS)
    with pytest.raises(InputError, match="poses with rotations"):
        corrected(far.replace(has_rotation=False), arrays, points=POINTS)
