"""The compiled errors against their definitions, and the metric on a simulated data set."""

import json
import shutil
from pathlib import Path

import bop_reference as reference
import numpy as np
import pytest
from commandline import invoke
from devices import simd_level
from made_truth import CUBE
from PIL import Image
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from detpost import InputError, backend
from detpost.backend import pose_errors
from detpost.evaluate import evaluate, read_truth
from detpost.evaluate.truth.bop import symmetries
from detpost.formats import read_detections

CAMERA = np.array([[90, 0, 41.3], [0, 88, 29.6], [0, 0, 1]])
HEIGHT, WIDTH = 60, 80
BRICK = CUBE * [1, 0.7, 0.5]
FACES = ConvexHull(BRICK).simplices
DIAMETER = np.linalg.norm(np.ptp(BRICK, axis=0))
HALF_TURN = {"symmetries_discrete": [np.diag([-1, -1, 1, 1]).ravel().tolist()]}
STEPS = np.arange(0.05, 0.51, 0.05)


def random_pose(rng):
    return np.column_stack([Rotation.random(None, rng).as_matrix(), rng.normal([0, 0, 0.6], 0.05)])


def near(pose, rng, spread):
    turn = Rotation.from_rotvec(rng.normal(0, 8 * spread, 3)).as_matrix()
    return np.column_stack([pose[:, :3] @ turn, pose[:, 3] + rng.normal(0, spread, 3)])


@pytest.mark.parametrize("count", [1, 15, 16, 17, 300])
def test_point_errors_follow_their_definitions_at_every_simd_level(count):
    rng = np.random.default_rng(count)
    points, true = rng.normal(0, 0.03, (count, 3)), np.array([random_pose(rng) for _ in range(6)])
    estimated = np.array([near(pose, rng, 0.02) for pose in true])
    true[:, :, :3] += rng.normal(0, 0.003, (6, 3, 3))  # As in LM-O, they are not orthonormal.
    turns = symmetries(
        {"symmetries_continuous": [{"axis": [0, 2, 0], "offset": [0.01, 0, 0]}], **HALF_TURN}
    )
    expected = [
        [reference.add(points, e, t), reference.adds(points, e, t)]
        + [reference.largest(points, e, t, turns, camera) for camera in (None, CAMERA)]
        for e, t in zip(estimated, true, strict=True)
    ]
    results = []
    for level in backend.simd_levels():
        with simd_level(level):
            results.append(
                [
                    pose_errors.mean_distances(points, estimated, true),
                    pose_errors.nearest_distances(points, estimated, true),
                    pose_errors.largest_distances(points, estimated, true, turns),
                    pose_errors.largest_distances(points, estimated, true, turns, CAMERA),
                ]
            )
        np.testing.assert_array_equal(results[-1], results[0])
    np.testing.assert_allclose(results[0], np.transpose(expected), rtol=1e-5)  # Float32 points.


def test_a_rough_adds_is_on_the_right_side_of_its_limit():
    rng = np.random.default_rng(0)
    points, true = rng.normal(0, 0.03, (1003, 3)), np.array([random_pose(rng) for _ in range(200)])
    estimated = np.array([near(pose, rng, rng.uniform(0, 0.1)) for pose in true])
    exact = pose_errors.nearest_distances(points, estimated, true)
    limits = exact * rng.choice([0.2, 0.99, 1.01, 5], 200)
    rough = pose_errors.nearest_distances(points, estimated, true, limits)
    np.testing.assert_array_equal(rough < limits, exact < limits)
    assert (rough != exact).any()


def test_too_many_symmetries_are_refused_before_they_are_made():
    entry = {"symmetries_continuous": [{}] * 20, "symmetries_discrete": [np.eye(4)] * 19}
    with pytest.raises(InputError, match=r"126,000 symmetric poses.*DETPOST_MAX_SYMMETRIES"):
        symmetries(entry)


def test_a_continuous_symmetry_turns_about_its_offset_after_the_discrete_one():
    turns = symmetries(
        {"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [4, 3, 0]}], **HALF_TURN}
    )
    places = turns @ [-4, -3, 7, 1]
    np.testing.assert_allclose(
        np.linalg.norm(places - [4, 3, 7], axis=1), [10] * 315 + [0] * 315, atol=1e-12
    )
    assert np.linalg.norm(places[1] - places[0]) == pytest.approx(20 * np.sin(np.pi / 315))


@pytest.mark.parametrize(
    "place", [[0, 0, 0.3], [0.12, -0.08, 0.3], [0.04, 0, 0.03], [0, 0, -1], [9, 0, 1]]
)
def test_the_rasteriser_meets_each_ray_even_across_the_cameras_plane(place):
    pose = np.column_stack([Rotation.from_rotvec([0.3, 0.7, 0.2]).as_matrix(), place])
    drawn = pose_errors.Renderer(BRICK, FACES).depth(pose, CAMERA, HEIGHT, WIDTH)
    np.testing.assert_allclose(
        drawn, reference.depth(BRICK, FACES, pose, CAMERA, HEIGHT, WIDTH), rtol=1e-6
    )


def rendered(pose):
    return reference.depth(BRICK, FACES, pose, CAMERA, HEIGHT, WIDTH)


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Six frames with three bricks of each of two classes, and the recalls by the definitions."""
    root, rng = tmp_path_factory.mktemp("bop") / "bricks", np.random.default_rng(1)
    scene, facts = root / "test" / "000007", {1: {}, 2: HALF_TURN}
    write_json(
        root / "models_eval/models_info.json",
        {n: {"diameter": 1000 * DIAMETER} | f for n, f in facts.items()},
    )
    header = "ply\nformat ascii 1.0\nelement vertex 8\n" + "".join(
        f"property float {a}\n" for a in "xyz"
    )
    header += "element face 12\nproperty list uchar int vertex_indices\nend_header\n"
    rows = [*(BRICK * 1000).tolist(), *([3, *face] for face in FACES.tolist())]
    for label in facts:
        (root / f"models_eval/obj_{label:06}.ply").write_text(
            header + "\n".join(" ".join(map(str, row)) for row in rows)
        )
    (scene / "depth").mkdir(parents=True)

    poses, infos, targets, lines = {}, {}, [], ["scene_id,im_id,obj_id,score,R,t,time"]
    found = {"AR_VSD": 0, "AR_MSSD": 0, "AR_MSPD": 0, "ADD_S_recall": 0}
    for frame in range(6):
        true, shares = [random_pose(rng) for _ in range(6)], rng.random(6)
        depths = np.array(list(map(rendered, true)))
        measured = np.rint(np.where(depths > 0, depths, 2).min(axis=0) * 1e4) * (
            rng.random((HEIGHT, WIDTH)) > 0.1
        )
        Image.fromarray(measured.astype(np.uint16)).save(scene / f"depth/{frame:06}.png")
        poses[frame] = [
            {
                "obj_id": 1 + n % 2,
                "cam_R_m2c": p[:, :3].ravel().tolist(),
                "cam_t_m2c": (p[:, 3] * 1000).tolist(),
            }
            for n, p in enumerate(true)
        ]
        infos[frame] = [{"visib_fract": share} for share in shares]
        for label in facts if frame else ():
            count, turns = int(rng.integers(1, 4)), symmetries(facts[label])
            targets.append({"scene_id": 7, "im_id": frame, "obj_id": label, "inst_count": count})
            objects = [true[n] for n in np.argsort(-shares) if 1 + n % 2 == label][:count]
            estimates = [near(true[n], rng, 0.004) for n in rng.choice(range(label - 1, 6, 2), 4)]
            for rank, e in enumerate(estimates):
                e[:, :2] *= rng.choice([1, -1])
                texts = (
                    " ".join(map(str, values)) for values in (e[:, :3].ravel(), e[:, 3] * 1000)
                )
                lines.append(f"7,{frame},{label},{1 - rank / 10},{','.join(texts)},-1")

            def recall(error, thresholds, estimates=estimates[:count], objects=objects):
                errors = np.array([[error(e, t) for t in objects] for e in estimates])
                layers = np.moveaxis(np.atleast_3d(errors), 2, 0)
                return np.mean([reference.hits(layer, t) for layer in layers for t in thresholds])

            mean = reference.adds if label == 2 else reference.add
            found["ADD_S_recall"] += recall(lambda e, t, f=mean: f(BRICK, e, t), [0.1 * DIAMETER])
            found["AR_MSSD"] += recall(
                lambda e, t, s=turns: reference.largest(BRICK, e, t, s), STEPS * DIAMETER
            )
            found["AR_MSPD"] += recall(
                lambda e, t, s=turns: reference.largest(BRICK, e, t, s, CAMERA),
                STEPS * 100 * WIDTH / 640,
            )
            found["AR_VSD"] += recall(
                lambda e, t, d=measured / 1e4: reference.vsd(
                    rendered(e), rendered(t), d, CAMERA, 0.015, STEPS * DIAMETER
                ),
                STEPS,
            )
    write_json(scene / "scene_gt.json", poses)
    write_json(scene / "scene_gt_info.json", infos)
    write_json(
        scene / "scene_camera.json",
        {n: {"cam_K": CAMERA.ravel().tolist(), "depth_scale": 0.1} for n in poses},
    )
    write_json(root / "test_targets_bop19.json", targets)
    (root.parent / "found.csv").write_text("\n".join(lines))
    total = sum(target["inst_count"] for target in targets)
    return root.parent, {name: count / total for name, count in found.items()}


@pytest.fixture
def expected(simulated, tmp_path, in_tmp_path):
    shutil.copytree(simulated[0], tmp_path, dirs_exist_ok=True)
    return simulated[1]


def scored(*flags, status=0):
    done = invoke(
        "eval", "found.csv", "--gt", "bricks", "--metric", "bop", "--json", *flags, status=status
    )
    return json.loads(done.stdout or "{}"), done.stderr


def test_the_figures_follow_the_definitions(expected):
    score, said = scored("--plot", "recall.svg")
    assert all(0.1 < value < 0.9 for value in expected.values())
    assert {name: score[name] for name in expected} == pytest.approx(expected)
    assert score["AR"] == pytest.approx((sum(expected.values()) - expected["ADD_S_recall"]) / 3)
    assert (score["images"], said) == (5, "")
    assert "MSPD" in Path("recall.svg").read_text()


def test_the_files_of_a_sensor_and_another_split(expected):
    for path in list(Path("bricks/test/000007").iterdir()):
        path.rename(path.with_stem(f"{path.stem}_xyz"))
    Path("bricks/test/000007/scene_gt_realsense.json").write_text("{}")
    Path("bricks/test").rename("bricks/test_kinect")
    score, _ = scored("--split", "test_kinect")
    assert {name: score[name] for name in expected} == pytest.approx(expected)


def test_further_images_change_nothing(expected):
    Path("images.csv").write_text("id\n7/1\n1/spare\n")
    assert scored("--images", "images.csv")[0]["AR_VSD"] == pytest.approx(expected["AR_VSD"])


def test_a_resample_counts_each_image_as_often_as_it_is_drawn(expected):
    detections, truth = read_detections("found.csv"), read_truth("bricks")
    score = evaluate(detections, truth, metric="bop")
    alone = evaluate(detections.images(1, 2), truth, metric="bop", listed_images_only=True)
    weights = np.column_stack([np.ones(5), 5 * np.eye(5)[1]])
    assert score.resampled("AR", weights) == pytest.approx([score["AR"], alone["AR"]])


def test_one_missing_depth_image_leaves_vsd_out(expected):
    Path("bricks/test/000007/depth/000002.png").unlink()
    score, said = scored()
    assert not score.keys() & {"AR", "AR_VSD"}
    assert score["AR_MSPD"] == pytest.approx(expected["AR_MSPD"])
    assert "1 of 5 depth images missing" in said


def test_the_pose_metric_says_that_it_counts_other_objects(expected):
    assert "all 36 objects count, but BOP scores only" in scored("--metric", "pose")[1]


def test_a_missing_scene_is_refused_unless_only_listed_images_count(expected):
    path = Path("bricks/test_targets_bop19.json")
    targets = json.loads(path.read_text())
    write_json(path, [*targets, targets[0] | {"scene_id": 8}])
    assert "such as 8/1" in scored(status=1)[1]
    assert scored("--listed-images-only")[0]["AR_VSD"] == pytest.approx(expected["AR_VSD"])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("test/000007/scene_gt_info.json", None, "says which are the most visible"),
        ("test/000007/scene_camera.json", "{}", "scene_camera.json: it must have cam_K"),
        ("test/000007/depth/000001.png", "no picture", "000001.png"),
        ("models_eval/models_info.json", '{"1": {"diameter": 1}}', "2 is missing"),
        (
            "models_eval/models_info.json",
            '{"1": {"diameter": 0.1}, "2": {"diameter": 0.1}}',
            "millimetres",
        ),
        (
            "test_targets_bop19.json",
            '[{"scene_id": 7, "im_id": 1, "obj_id": 3, "inst_count": 1}]',
            "another data set",
        ),
    ],
)
def test_a_file_that_does_not_fit_is_named(file, content, message, expected):
    Path("bricks", file).unlink()
    if content:
        Path("bricks", file).write_text(content)
    assert message in scored(status=1)[1]


def test_further_images_do_not_hide_the_cameras_from_draw(expected):
    Path("images.csv").write_text("\n".join(["id", "1/spare", *(f"7/{n}" for n in range(6))]))
    invoke("draw", "found.csv", "--gt", "bricks", "--images", "images.csv", "-o", "sheet.png")
