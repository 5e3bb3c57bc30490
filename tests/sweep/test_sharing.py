"""Settings that are cut from another's result must equal their own runs."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from commandline import invoke
from dense_reference import random_head
from labelled import instances
from made_calls import MAKERS

import detpost
from detpost import Pipeline
from detpost.batch import worker
from detpost.evaluate import accumulator, evaluate
from detpost.sweep import sharing
from detpost.sweep.grid import expand
from detpost.sweep.sharing import shared_runs

RESCALE = {"rescale": {"mode": "stretch", "input_hw": [64, 64], "image_hw": [300, 400]}}
THRESHOLDS, CAPS = [0.6, None, 0.25], [3, None, 0, 11]


def dense(rng):
    options, arrays, *_ = random_head(rng.getrandbits(16))
    return options | arrays


def runs_of(stages, **grid):
    name = next(iter(stages[0]))
    grid = {f"{name}.{option}": values for option, values in grid.items()}
    pipelines = [setting.pipeline for setting in expand(Pipeline(stages), grid)]
    return pipelines, shared_runs(pipelines)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", sharing._GREEDY)
def test_a_cut_is_the_settings_own_result(name, seed):
    rng, arrays, options = random.Random(seed), {}, {}
    for key, value in (MAKERS | {"nms": MAKERS["suppress"], "dense": dense})[name](rng).items():
        if isinstance(value, list) and isinstance(value[0], np.ndarray):
            arrays |= {f"{key}_{level}": array for level, array in enumerate(value)}
        elif value is not None:
            (arrays if isinstance(value, np.ndarray) else options)[key] = value
    declared = Pipeline([{name: options}]).stages[0].options
    options |= {n: v for n, v in {"eta": 0.9, "pre_nms_top_n": 30}.items() if n in declared}
    steps = [
        [],
        [{"relabel": {"offset": 1}}],
        [{"relabel": {"mapping": {0: 5, 1: 2}, "unmapped": "drop"}}],
        [{"filter": {"exclude_labels": [1], "max_detections": 5}}],
    ][seed]
    grid = {"score_threshold": THRESHOLDS, "max_detections": CAPS}
    pipelines, runs = runs_of([{name: options}, *steps], **grid)
    assert len(runs) == 1 if seed < 2 else len(runs) in (4, 5)
    assert sorted(at for run in runs for at in run.cuts) == list(range(len(pipelines)))
    for run in runs:
        whole = run.pipeline(arrays)
        for at, cut in run.cuts.items():
            shared, own = (cut(whole) if cut else whole).to_arrays(), pipelines[at](arrays)
            np.testing.assert_equal(shared, own.to_arrays())


@pytest.mark.parametrize(
    "stages", [[{"soft_nms": {}}], [{"nms": {}}, {"soft_nms": {}}], [{"nms": {}}, {"fuse": {}}]]
)
def test_nothing_is_cut_where_scores_change(stages):
    pipelines, runs = runs_of(stages, score_threshold=[0.1, 0.2])
    assert len(runs) == len(pipelines)


@pytest.mark.filterwarnings("ignore:some images have more")
def test_a_sweep_of_like_files_equals_separate_runs(device, in_tmp_path, monkeypatch):
    monkeypatch.setattr(accumulator, "ROWS_AT_ONCE", 200)
    monkeypatch.setattr(worker, "_CHECKED_EVERY", 24)
    rng, objects = np.random.default_rng(0), []
    Path("in").mkdir()
    for image in range(60):
        pred = rng.random((1, 7, 40), np.float32)
        pred[:, :4] = 10 + 40 * pred[:, :4]
        np.savez(f"in/{image}", pred=pred)
        for x, y, width, height in pred[0, :4, :5].T * np.array([400, 300, 400, 300]) / 64:
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            objects.append((image, int(rng.integers(3)), box, {}))
    Path("truth.json").write_text(json.dumps(instances(objects, range(60), range(3))))
    pipeline = Pipeline([{"yolo": {"variant": "v8"}}, RESCALE])
    Path("config.yaml").write_text(pipeline.to_yaml())
    grid = {"iou_threshold": [0.3, 0.6], "score_threshold": [0.2, 0.8], "max_detections": [4, 30]}
    grid = {f"yolo.{name}": values for name, values in grid.items()}
    done = detpost.sweep(pipeline, "in", "truth.json", grid, images="truth.json", device=device)
    assert len({trial.value for trial in done.trials}) > 4
    for trial in done.trials:
        detections = detpost.run(trial.setting.pipeline, "in", device="cpu")
        own = evaluate(detections, "truth.json")["AP"], len(detections)
        assert (trial.value, trial.detections) == own
    flags = ["--gt", "truth.json", "--device", device, "--json"]
    score = json.loads(invoke("eval", "-c", "config.yaml", "in", *flags).stdout)
    assert score["AP"] == done.given.value
