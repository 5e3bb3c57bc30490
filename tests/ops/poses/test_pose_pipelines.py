"""The configs pvnet and dense_pnp: one answer everywhere, and from files to a score."""

import json

import numpy as np
import pytest
from commandline import invoke
from devices import simd_level, threads, torch_for
from made_results import assert_same_bytes
from pose_fields import CAMERA, KEYPOINTS, noisy

import detpost
from detpost import Pipeline

MAPS = {"pvnet": "vertex_map", "dense_pnp": "coordinate_map"}
SETTINGS = [
    ("pvnet", {}),
    ("pvnet", {"keypoint_voting.max_instances": 3, "keypoint_voting.max_points": 333}),
    ("pvnet", {"keypoint_voting.iterations": 700, "pnp.iterations": 20, "pnp.seed": 5}),
    ("dense_pnp", {}),
    ("dense_pnp", {"pnp.iterations": 700, "pnp.max_points": 257, "pnp.seed": 2**62}),
]


def batch(config, seeds=range(3)):
    """Every image has a camera and a lens of its own."""
    scenes = [noisy(seed, labels=(1, 2, 2 + seed % 2))[1] for seed in seeds]
    arrays = {name: np.stack([s[name] for s in scenes]) for name in ("label_map", MAPS[config])}
    arrays["intrinsics"] = np.stack([CAMERA * [[1 + seed / 9], [1], [1]] for seed in seeds])
    arrays["distortion"] = np.array([[0.1 * seed, 0, 0, 0] for seed in seeds])
    return arrays | ({"model_keypoints": KEYPOINTS} if config == "pvnet" else {})


@pytest.mark.parametrize(("config", "overrides"), SETTINGS)
def test_one_answer_on_every_device_and_in_every_batch(device, config, overrides):
    pipeline, arrays = Pipeline.from_yaml(config, overrides), batch(config)
    with simd_level("baseline"), threads(1):
        expected = pipeline(arrays, device="cpu")
    assert len(expected) >= 7
    with threads(3):
        assert_same_bytes(pipeline(arrays, device=device), expected)
    alone = pipeline(batch(config, [2]), device=device).replace(image_ids=np.array([2]))
    assert_same_bytes(alone, expected.images(2, 3))


@pytest.mark.filterwarnings("ignore::detpost.DetpostWarning")
@pytest.mark.parametrize("config", MAPS)
def test_one_finite_answer_for_any_values(device, config):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = tuple(rng.choice([1, 2, 17, 70], 2))
        values = rng.normal(size=(*shape, 18 if config == "pvnet" else 3))
        values *= rng.choice([1, 1, 1, 0, 1e-30, 1e30, np.nan, np.inf], shape)[..., None]
        with np.errstate(all="ignore"):
            values = values.round(rng.integers(3)).astype(rng.choice(list("efd")))
        arrays = {"label_map": rng.integers(3, size=shape), MAPS[config]: values}
        arrays |= {"intrinsics": CAMERA, "model_keypoints": KEYPOINTS}
        head = "keypoint_voting" if config == "pvnet" else "pnp"
        options = {f"{head}.min_pixels": 0, "pnp.max_error": float(rng.choice([1, 1000]))}
        if config == "pvnet":
            options["keypoint_voting.max_instances"] = int(rng.choice([1, 4]))
        pipeline = Pipeline.from_yaml(config, options)
        with simd_level("baseline"):
            expected = pipeline(arrays, device="cpu")
        assert np.isfinite(expected.poses).all() and np.isfinite(expected.boxes).all()
        assert_same_bytes(pipeline(arrays, device=device), expected)


@pytest.mark.parametrize("config", MAPS)
@pytest.mark.parametrize("present", [1, 0])
def test_tensors_give_tensors(place, config, present):
    torch, arrays = torch_for(place), batch(config)
    arrays["label_map"] *= present
    tensors = {name: torch.as_tensor(array, device=place) for name, array in arrays.items()}
    tensors[MAPS[config]] = tensors[MAPS[config]].permute(0, 3, 1, 2).contiguous()
    detections = Pipeline.from_yaml(config)(tensors)
    assert detections.poses.device == detections.boxes.device == tensors["label_map"].device
    assert_same_bytes(detections, Pipeline.from_yaml(config)(arrays))


@pytest.mark.parametrize("config", MAPS)
def test_files_keep_their_own_cameras_and_depths(tmp_path, config):
    files, pipeline = [], Pipeline.from_yaml(config)
    for seed in range(4):
        arrays = {
            n: a if n == "model_keypoints" else a[0] for n, a in batch(config, [seed]).items()
        }
        arrays["depth_map"] = np.full(arrays["label_map"].shape, 0.6 + seed / 50)
        arrays["points"] = np.random.default_rng(0).normal(0, 0.02, (900, 3))
        np.savez(tmp_path / f"{seed}.npz", **arrays)
        files.append(pipeline(arrays).poses)
    invoke("run", "-c", config, *sorted(tmp_path.iterdir()), "-o", tmp_path / "all.npz")
    assert detpost.load(tmp_path / "all.npz").poses.tobytes() == np.vstack(files).tobytes()


@pytest.mark.parametrize(
    ("config", "flags", "count"),
    [("pvnet", ["--set", "keypoint_voting.max_instances=2"], 6), ("dense_pnp", [], 5)],
)
def test_the_samples_give_their_true_poses(sample_data, tmp_path, config, flags, count):
    result = tmp_path / "poses.npz"
    done = invoke("run", "-c", config, sample_data / f"{config}.npz", *flags, "-o", result)
    assert "warning" not in done.stderr
    detections, truth = detpost.load(result), np.load(sample_data / "poses.npz")["gt"]
    assert len(detections) == count
    for image, label, pose in zip(
        detections.image_index, detections.labels, detections.poses, strict=True
    ):
        own = truth[(truth[:, 0] == image) & (truth[:, 1] == label), 6:]
        nearest = own[np.abs(own[:, 4:] - pose[4:]).sum(axis=1).argmin()]
        assert np.abs(nearest[4:] - pose[4:]).max() < 0.005 and nearest[:4] @ pose[:4] > 0.999
    record = json.loads(invoke("inspect", sample_data / f"{config}.npz", "--json").stdout)
    assert record["problem"] is None and record["detections"] == 5


@pytest.mark.parametrize(
    ("config", "name"), [("pvnet", "model_keypoints"), ("dense_pnp", "coordinate_map")]
)
def test_millimetres_get_a_warning(tmp_path, config, name):
    arrays = batch(config)
    np.savez(tmp_path / "a.npz", **arrays | {name: 1000 * arrays[name]})
    assert "millimetres" in invoke("run", "-c", config, tmp_path / "a.npz").stderr
