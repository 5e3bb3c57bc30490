import json

import numpy as np
import pytest
from labelled import posed
from made_truth import CUBE, ply
from scipy.spatial.transform import Rotation

from detpost import DetpostWarning, InputError
from detpost.evaluate import evaluate, read_models, read_truth

UPRIGHT = [1, 0, 0, 0]


def scene(folder, frames, name="000048", per_metre=1000):
    """Write scene_gt.json from {frame: [(label, rotation matrix, translation in metres)]}."""
    document = {
        frame: [
            {
                "obj_id": n,
                "cam_R_m2c": np.ravel(r).tolist(),
                "cam_t_m2c": [per_metre * x for x in t],
            }
            for n, r, t in objects
        ]
        for frame, objects in frames.items()
    }
    (folder / name).mkdir(exist_ok=True)
    (folder / name / "scene_gt.json").write_text(json.dumps(document))
    return folder / name / "scene_gt.json"


def test_add_and_adds_follow_their_definition(tmp_path):
    rng = np.random.default_rng(0)
    points, (true, guess) = rng.normal(0, 0.03, (60, 3)), Rotation.random(2, rng)
    truth = read_truth(scene(tmp_path, {1: [(2, true.as_matrix(), [0, 0.1, 0.8])]}))
    found = posed([("48/1", 2, 1, [*np.roll(guess.as_quat(), 1), 0.03, 0.1, 0.84])])
    score = evaluate(found, truth, models={2: points})
    there, here = (
        true.apply(points) + np.array([0, 0.1, 0.8]),
        guess.apply(points) + np.array([0.03, 0.1, 0.84]),
    )
    distances = np.linalg.norm(there[:, None] - here, axis=2)
    expected = [distances.diagonal().mean(), distances.min(axis=1).mean(), 0.05]
    assert [score[n] for n in ("ADD", "ADDS", "translation_error")] == pytest.approx(expected, 1e-5)
    assert score["rotation_error"] == pytest.approx(np.degrees((true.inv() * guess).magnitude()))


def test_auc_is_the_toolbox_sum_and_counts_misses(tmp_path):
    scene(tmp_path, {frame: [(1, np.eye(3), [0, 0, 1])] for frame in range(4)})
    rows = [(f"000048/{n:06}", 1, 1, [*UPRIGHT, x, 0, 1]) for n, x in enumerate([0.02, 0.06, 0.3])]
    with pytest.warns(DetpostWarning, match="3 of the 4"):
        score = evaluate(posed(rows), read_truth(tmp_path), models={1: CUBE})
    assert score["ADD_AUC"] == pytest.approx(100 * (0.02 * 1 + 0.04 * 2 + 0.04 * 2) / 4 / 0.1)
    assert score["recall"] == 0.75


def test_only_as_many_estimates_count_as_there_are_objects(tmp_path):
    truth = read_truth(scene(tmp_path, {1: [(1, np.eye(3), [x, 0, 1]) for x in (0, 0.5)]}))
    rows = [("48/1", 1, s, [*UPRIGHT, x, 0, 1]) for s, x in [(0.9, 0.51), (0.8, 0.03), (0.1, 0)]]
    assert evaluate(posed(rows), truth, models={1: CUBE})["ADD"] == pytest.approx(0.02)


def test_a_quaternion_of_zeros_is_no_estimate(tmp_path):
    truth = read_truth(scene(tmp_path, {1: [(1, np.eye(3), [x, 0, 1]) for x in (0, 0.5)]}))
    rows = [("48/1", 1, 0.9, [0, 0, 0, 0, 0, 0, 1]), ("48/1", 1, 0.8, [*UPRIGHT, 0.5, 0, 1])]
    with pytest.warns(DetpostWarning, match="lose 1 pose"):
        assert evaluate(posed(rows), truth, models={1: CUBE})["recall"] == 0.5


@pytest.mark.parametrize("w", [0, np.inf, np.nan])
def test_a_true_quaternion_that_is_no_rotation_is_refused(w):
    truth = posed([("48/1", 1, 1, [w, 0, 0, 0, 0, 0, 1])])
    with pytest.raises(InputError, match="quaternion of the ground truth is zero or not finite"):
        evaluate(posed([("48/1", 1, 0.9, [*UPRIGHT, 0, 0, 1])]), truth)


def test_without_rotations_only_translation_is_reported(tmp_path):
    rows = np.array([[0, 3, 0, 0, 0, 0, *UPRIGHT, 0, 0, 1]], np.float32)
    np.savez(tmp_path / "shelf.npz", gt=rows)
    found = posed([("shelf", 3, 1, [*UPRIGHT, 0, 0, 1.25])], has_rotation=False)
    with pytest.warns(DetpostWarning, match="only the translation"):
        score = evaluate(found, read_truth(tmp_path / "shelf.npz"), models={3: CUBE})
    assert list(score.figures) == ["translation_AUC", "translation_error", "recall"]
    assert score["translation_error"] == 0.25


def test_millimetres_against_metres_name_the_option(tmp_path):
    path = scene(tmp_path, {1: [(1, np.eye(3), [0, 0, 1])]}, per_metre=1)
    with pytest.raises(InputError, match="--gt-unit m,"):
        read_truth(path)
    with pytest.raises(InputError, match=r"1e\+03 m.*millimetres"):
        evaluate(posed([("48/1", 1, 1, [*UPRIGHT, 0, 0, 1000])]), read_truth(path, unit="m"))
    np.savetxt(tmp_path / "1.xyz", CUBE * 1000)
    with pytest.raises(InputError, match="--model-unit mm,"):
        read_models(tmp_path / "1.xyz")
    np.testing.assert_allclose(read_models(tmp_path / "1.xyz", unit="mm")[1], CUBE)


@pytest.mark.parametrize("order", [None, "<", ">"])
def test_ply_models(order, tmp_path):
    (tmp_path / "obj_000007.ply").write_bytes(ply(order))
    np.testing.assert_allclose(read_models(tmp_path)[7], CUBE)
    (tmp_path / "obj_000007.ply").write_bytes(ply(order)[:-20])
    with pytest.raises(InputError, match="cut short"):
        read_models(tmp_path)


def test_npz_models_by_row_or_by_name(tmp_path):
    np.savez(tmp_path / "rows.npz", points=[0 * CUBE, CUBE], extents=np.ones((2, 3)))
    np.savez(tmp_path / "names.npz", obj_01=CUBE)
    for name in ("rows.npz", "names.npz"):
        models = read_models(tmp_path / name)
        assert list(models) == [1]
        np.testing.assert_array_equal(models[1], CUBE)


def test_models_in_folders_named_by_class(tmp_path):
    for size, name in enumerate(["002_can", "011_banana"], 1):
        (tmp_path / name).mkdir()
        np.savetxt(tmp_path / name / "points.xyz", size * CUBE)
    with pytest.warns(DetpostWarning, match="from 1.*--classes"):
        np.testing.assert_allclose(read_models(tmp_path)[2], 2 * CUBE)
    np.testing.assert_allclose(read_models(tmp_path, classes={5: "002_can"})[5], CUBE)


def test_a_missing_model_is_named(tmp_path):
    truth = read_truth(scene(tmp_path, {1: [(4, np.eye(3), [0, 0, 1])]}))
    with pytest.raises(InputError, match="no model for label 4"):
        evaluate(posed([("48/1", 4, 1, [*UPRIGHT, 0, 0, 1])]), truth, models={1: CUBE})


def test_the_folder_above_the_models_is_not_one_model(tmp_path):
    (tmp_path / "models").mkdir()
    for label in (1, 2):
        (tmp_path / "models" / f"obj_{label:06}.ply").write_bytes(ply(None))
    with pytest.raises(InputError, match="models holds several"):
        read_models(tmp_path)
