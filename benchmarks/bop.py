"""BOP's recalls the way its toolkit gets them: a pair of poses at a time, in NumPy and SciPy."""

import csv
import json
import tarfile
import warnings
from collections import defaultdict

import numpy as np
from scipy.spatial import KDTree

from benchmarks.timing import side_by_side
from detpost.evaluate import evaluate, read_truth
from detpost.evaluate.truth.bop import symmetries
from detpost.formats import read_detections
from detpost.formats.labels.ply import read_ply

STEPS = np.arange(0.05, 0.51, 0.05)
THRESHOLDS = {"AR_MSSD": STEPS, "AR_MSPD": np.arange(5, 51, 5), "ADD_S_recall": [0.1]}


def _pose(rotation, translation):
    return np.column_stack([np.array(rotation, float).reshape(3, 3), np.array(translation, float)])


def _placed(points, pose):
    return (pose[:, :3] @ points.T + pose[:, 3:]).T


def _projected(points, pose):
    places = _placed(points, pose)
    return places[:, :2] / places[:, 2:]


def _errors(points, turns, diameter, camera, estimated, true):
    poses = [true @ np.vstack([turn, [0, 0, 0, 1]]) for turn in turns]
    seen = _projected(points, camera @ estimated)
    mspd = min(np.linalg.norm(seen - _projected(points, camera @ p), axis=1).max() for p in poses)
    if np.linalg.norm(estimated[:, 3] - true[:, 3]) >= diameter:
        return np.inf, mspd, np.inf
    here, there = _placed(points, estimated), _placed(points, true)
    mssd = min(np.linalg.norm(here - _placed(points, p), axis=1).max() for p in poses)
    distances = (
        KDTree(here).query(there)[0] if len(turns) > 1 else np.linalg.norm(here - there, axis=1)
    )
    return mssd / diameter, mspd, distances.mean() / diameter


def in_numpy(results, root):
    """For LM-O, whose targets are single instances on images 640 pixels wide."""
    scene, best, models = root / "test/000002", {}, {}
    poses, cameras = (json.loads((scene / f"scene_{n}.json").read_text()) for n in ("gt", "camera"))
    for label, entry in json.loads((root / "models_eval/models_info.json").read_text()).items():
        points = read_ply((root / f"models_eval/obj_{int(label):06}.ply").read_bytes()).vertices
        models[int(label)] = points, symmetries(entry), entry["diameter"]
    with results.open() as file:
        for row in sorted(csv.DictReader(file), key=lambda row: -float(row["score"])):
            best.setdefault((row["im_id"], int(row["obj_id"])), row)
    targets, hits = json.loads((root / "test_targets_bop19.json").read_text()), defaultdict(float)
    for frame, label in ((str(target["im_id"]), target["obj_id"]) for target in targets):
        if row := best.get((frame, label)):
            (true,) = (each for each in poses[frame] if each["obj_id"] == label)
            pair = (
                _pose(row["R"].split(), row["t"].split()),
                _pose(true["cam_R_m2c"], true["cam_t_m2c"]),
            )
            errors = _errors(*models[label], np.reshape(cameras[frame]["cam_K"], (3, 3)), *pair)
            for (name, thresholds), error in zip(THRESHOLDS.items(), errors, strict=True):
                hits[name] += np.mean(error < np.array(thresholds))
    return {name: count / len(targets) for name, count in hits.items()}


def recalls(settings, scratch):
    """Needs bop/lmo.tar.xz in --data, with the data set as lmo/ and one file in results/."""
    if settings.data is None or not (archive := settings.data / "bop/lmo.tar.xz").exists():
        return
    with tarfile.open(archive) as files:
        files.extractall(scratch, filter="data")
    (results,), root = (scratch / "results").iterdir(), scratch / "lmo"

    def ours():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*depth images missing")
            return evaluate(read_detections(results), read_truth(root), metric="bop").to_dict()

    for name, value in in_numpy(results, root).items():
        np.testing.assert_allclose(ours()[name], value, rtol=1e-12)
    times = side_by_side({"ours": ours, "theirs": lambda: in_numpy(results, root)})
    name = "BOP's recalls on LM-O from its files, without VSD"
    yield name, times["ours"] / 1000, "a pair at a time in NumPy", times["theirs"] / 1000
