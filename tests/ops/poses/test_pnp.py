import numpy as np
import pytest
from made_results import assert_same_bytes
from pose_fields import CAMERA, KEYPOINTS, SHAPE, Placed, noisy, placed, render, with_keypoints
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import detpost
from detpost import DetpostWarning, InputError, Pipeline

pytestmark = pytest.mark.filterwarnings("error")

SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * 0.08


def scattered(rng, count):
    return [placed(rng, 0, *rng.uniform([-0.3, -0.3, 0.4], [0.3, 0.3, 3])) for _ in range(count)]


def errors(detections, objects, points=KEYPOINTS):
    pairs = zip(objects, detections.poses, strict=True)
    return np.array([each.error(pose, points) for each, pose in pairs])


def best_fit(start, model, pixels, whitening):
    """The pose of least squares, by SciPy."""

    def posed(values):
        return Placed(0, Rotation.from_rotvec(values[:3]), values[3:])

    def residuals(values):
        return np.einsum("kij,kj->ki", whitening, posed(values).project(model) - pixels).ravel()

    values = np.r_[start.rotation.as_rotvec(), start.translation]
    return posed(least_squares(residuals, values, xtol=1e-12, ftol=1e-12).x)


@pytest.mark.parametrize(
    "model",
    [
        KEYPOINTS,
        KEYPOINTS[[0, 1, 2, 7]],
        SQUARE,
        KEYPOINTS + 0.15,
        np.linspace(0, 0.1, 90).reshape(30, 3) ** [1, 2, 0.5],
    ],
    ids=["box", "four points", "square", "far origin", "thirty"],
)
def test_exact_keypoints_give_the_pose(device, model):
    objects = [
        each._replace(translation=np.add(each.translation, [0, 0, 0.3]))
        for each in scattered(np.random.default_rng(0), 200)
    ]
    given = with_keypoints([each.project(model) for each in objects])
    detections = detpost.pnp(given, model, CAMERA, device=device)
    assert errors(detections, objects, model).max() < 1e-4
    assert (detections.row_extras["pose_inliers"] == len(model)).all()
    assert detections.has_rotation and (detections.poses[:, 0] >= 0).all()


@pytest.mark.parametrize("turn", [(0, 0, 0), (180, 0, 0), (0, 180, 0), (0, 0, 180), (0, 0, 90)])
def test_a_square_that_faces_the_camera(device, turn):
    truth = Placed(0, Rotation.from_euler("xyz", turn, degrees=True), np.array([0, 0, 0.5]))
    detections = detpost.pnp(with_keypoints([truth.project(SQUARE)]), SQUARE, CAMERA, device=device)
    assert truth.error(detections.poses[0], SQUARE) < 1e-4


def test_a_flat_model_gets_the_better_of_its_two_poses():
    rng, model = np.random.default_rng(0), np.vstack([SQUARE, SQUARE[:2] / 3])
    same, worse = np.tile(np.eye(2), (6, 1, 1)), 0
    for truth in scattered(rng, 60):
        pixels = truth.project(model) + rng.normal(0, 0.3, (6, 2))
        least = np.mean((best_fit(truth, model, pixels, same).project(model) - pixels) ** 2) * 2
        error = detpost.pnp(with_keypoints([pixels]), model, CAMERA).row_extras["pose_error"][0]
        worse += error**2 > 1.02 * least
    assert worse == 0


def test_inliers_are_fitted_by_weighted_least_squares(device):
    rng = np.random.default_rng(1)
    for truth in [placed(rng, 0, z=0.5) for _ in range(10)]:
        roots = rng.normal(0, 0.3, (9, 2, 2)) + 0.4 * np.eye(2)
        pixels = truth.project(KEYPOINTS) + np.einsum("kij,kj->ki", roots, rng.normal(size=(9, 2)))
        pixels[:2] += [[60, 0], [-30, 45]]
        extras = {"keypoint_covariances": np.float32([roots @ roots.transpose(0, 2, 1)])}
        given = with_keypoints([pixels], row_extras=extras)
        detections = detpost.pnp(given, KEYPOINTS, CAMERA, device=device)
        expected = best_fit(truth, KEYPOINTS[2:], pixels[2:], np.linalg.inv(roots[2:]))
        assert expected.error(detections.poses[0]) < 2e-5
        distances = np.linalg.norm(expected.project(KEYPOINTS) - pixels, axis=1)[2:]
        assert detections.row_extras["pose_inliers"] == [7]
        assert detections.row_extras["pose_error"] == pytest.approx(
            np.mean(distances**2) ** 0.5, 0.02
        )


@pytest.mark.parametrize(
    "lens",
    [
        (-0.3, 0.1, 0.002, -0.001),
        (0.2, -0.1, 0, 0, 0.05),
        (0.3, 0.1, 0.001, 0, 0.01, 0.5, 0.1, 0.02),
    ],
)
def test_a_lens_and_a_skew_are_undone(device, lens):
    k1, k2, p1, p2, k3, k4, k5, k6 = (*lens, 0, 0, 0, 0)[:8]
    truth, camera = placed(np.random.default_rng(0), 0, 0.25, -0.15, 0.6), CAMERA.copy()
    camera[0, 1] = 5
    x, y = truth.project(KEYPOINTS, np.eye(3)).T
    r2 = x * x + y * y
    radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    v = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    given = with_keypoints([(np.c_[u, v, np.ones(9)] @ camera.T)[:, :2]])
    assert truth.error(detpost.pnp(given, KEYPOINTS, camera, device=device).poses[0]) > 0.01
    detections = detpost.pnp(given, KEYPOINTS, camera, distortion=lens, device=device)
    assert truth.error(detections.poses[0]) < 1e-5


def test_too_few_or_degenerate_points_give_no_pose(device):
    rng = np.random.default_rng(0)
    truth, line = placed(rng), np.linspace(-0.1, 0.1, 9)[:, None] * [1, 2, 0.5]
    pixels = truth.project(KEYPOINTS)
    for model, points, scores, reason in [
        (KEYPOINTS, pixels, [1] * 3 + [0.05] * 6, "fewer than 4"),
        (KEYPOINTS * ([[1]] * 3 + [[np.nan]] * 6), pixels, 1, "fewer than 4"),
        (KEYPOINTS, pixels * ([[1]] * 3 + [[np.inf]] * 6), 1, "fewer than 4"),
        (line, truth.project(line), 1, "one line"),
        (KEYPOINTS, np.full((9, 2), 50), 1, "too few inliers"),
        (KEYPOINTS, rng.uniform(0, 2000, (9, 2)), 1, "too few inliers"),
    ]:
        given = with_keypoints([pixels, points], [np.ones(9), np.broadcast_to(scores, 9)])
        given.labels = np.array([0, 1])
        with pytest.warns(DetpostWarning, match=f"class 1 .*{reason}"):
            detections = detpost.pnp(given, np.stack([KEYPOINTS, model]), CAMERA, device=device)
        assert detections.labels.tolist() == [0] and truth.error(detections.poses[0]) < 1e-5


def dense(arrays, **options):
    return detpost.dense_pnp(arrays["label_map"], arrays["coordinate_map"], CAMERA, **options)


def test_an_exact_map_gives_the_pose_and_the_masks_box(device):
    truth = placed(np.random.default_rng(0), 300)
    arrays = render([truth])
    detections = dense(arrays, device=device)
    y, x = arrays["label_map"].nonzero()
    assert truth.error(detections.poses[0]) < 1e-5 and detections.labels == [300]
    assert detections.boxes.tolist() == [[x.min(), y.min(), x.max() + 1, y.max() + 1]]
    assert (detections.scores, detections.row_extras["pose_inliers"]) == ([1], [len(x)])
    assert dense(arrays, max_points=100, device=device).row_extras["pose_inliers"] == [100]


def test_noise_in_the_model_does_not_push_the_object_away():
    rng = np.random.default_rng(0)
    truth = placed(rng)
    fits = [dense(render([truth], rng, metres=0.003, outliers=0.4)) for _ in range(10)]
    depths = np.array([detections.poses[0, 6] for detections in fits]) - 0.7
    # Least squares on the reprojection is 9 mm off here.
    assert abs(depths.mean()) < 0.002 and np.abs(depths).max() < 0.01


def test_a_flat_map_whose_width_divides_the_samples(device):
    truth = Placed(1, Rotation.from_euler("y", 40, degrees=True), np.array([0, 0, 1.0]))
    rays = np.dstack([*np.indices((512, 16))[::-1], np.ones((512, 16))]) @ np.linalg.inv(CAMERA).T
    normal = truth.rotation.apply([0, 0, 1])
    seen = rays * (normal[2] / (rays @ normal))[..., None] - truth.translation
    points = truth.rotation.inv().apply(seen.reshape(-1, 3)).reshape(seen.shape)
    detections = detpost.dense_pnp(
        np.ones((512, 16), int), points, CAMERA, max_points=512, device=device
    )
    assert truth.error(detections.poses[0]) < 1e-4


def test_values_that_are_not_finite_or_huge_are_outliers(device):
    objects, arrays = noisy(0)
    for step, value in ((5, np.nan), (7, np.inf), (11, 3e38), (13, -1e20)):
        arrays["coordinate_map"][::step] = value
    detections = dense(arrays, device=device)
    assert errors(detections.reordered(detections.labels.argsort()), objects).max() < 0.02
    first = arrays | {"coordinate_map": arrays["coordinate_map"].transpose(2, 0, 1)}
    assert_same_bytes(dense(first, device=device), detections)


def test_a_map_without_a_pose_gives_a_warning(device):
    _, arrays = noisy(0)
    with pytest.warns(DetpostWarning, match="left out"):
        assert not len(dense(arrays | {"coordinate_map": np.zeros((*SHAPE, 3))}, device=device))
    scrambled = np.random.default_rng(0).normal(0, 0.05, (*SHAPE, 3))
    with pytest.warns(DetpostWarning, match="few pixels fit"):
        dense(arrays | {"coordinate_map": scrambled}, max_error=2, device=device)


def test_keypoints_that_follow_any_head():
    truth = placed(np.random.default_rng(0))
    arrays = {"boxes": np.float32([[0, 0, 9, 9]] * 2), "scores": np.float32([0.5, 0.9])}
    arrays |= {"model_keypoints": KEYPOINTS, "intrinsics": CAMERA}
    arrays["corners"] = np.stack([np.zeros((9, 2)), truth.project(KEYPOINTS)])
    detections = Pipeline(["nms", "pnp"], extras={"corners": "keypoints"})(arrays)
    assert len(detections) == 1 and truth.error(detections.poses[0]) < 1e-5


def test_mistakes():
    given = with_keypoints([placed(np.random.default_rng(0)).project(KEYPOINTS)])
    usual = {"detections": given, "model_keypoints": KEYPOINTS, "intrinsics": CAMERA}
    for change, message in [
        ({"detections": given.replace(keypoints=None)}, "have no keypoints"),
        ({"detections": given.replace(space="unit")}, "rescale"),
        ({"model_keypoints": KEYPOINTS[1:]}, "a point for each keypoint"),
        ({"model_keypoints": np.zeros((0, 9, 3))}, "none for label 0"),
        ({"intrinsics": CAMERA.T}, "transposed"),
        ({"intrinsics": CAMERA * np.nan}, "must be finite"),
        ({"intrinsics": np.stack([CAMERA] * 2)}, "must have shape"),
        ({"distortion": np.zeros(6)}, "4, 5 or 8"),
    ]:
        with pytest.raises(InputError, match=message):
            detpost.pnp(**usual | change)
    with pytest.warns(DetpostWarning, match="network's input"):
        detpost.pnp(given.replace(space="network"), KEYPOINTS, CAMERA)
