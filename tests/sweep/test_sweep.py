import json

import numpy as np
import pytest
import yaml
from commandline import invoke
from devices import simd_level
from labelled import crowded_scene, detections, instances, posed, truth_of

import detpost
from detpost import ConfigError, Pipeline, backend
from detpost.batch.job import RunConfig
from detpost.evaluate import Truth, evaluate
from detpost.evaluate.analysis.bootstrap import draw_weights, margins
from detpost.evaluate.metrics import matching
from detpost.sweep.grid import expand, parse_grid
from detpost.sweep.thresholds import best_f1, filter_options

BOX = [10, 10, 60, 60]


def repeated(found, counts):
    """The result with each image listed `counts` times, in the order of the ids."""
    order = np.argsort(found.image_ids).repeat(counts.astype(int))
    parts = [found.images(image, image + 1) for image in order]
    return detpost.detections.concatenate(parts).replace(image_ids=np.arange(len(order)))


@pytest.mark.parametrize(
    ("metric", "figure", "tolerance"),
    # A resample's levels of recall are exact, where the official ones are rounded: of the 101
    # some move by one step.
    [
        ("coco", "AP", 0.003),
        ("coco", "APm", 0.003),
        ("coco", "AR10", 1e-6),
        ("voc", "AP_area", 1e-6),
    ],
)
def test_a_resample_is_the_figure_with_images_repeated(metric, figure, tolerance, tmp_path):
    document, found = crowded_scene(1)
    found = found.replace(scores=np.random.default_rng(0).random(len(found), np.float32)).ranked()
    truth = truth_of(document, tmp_path)
    weights = draw_weights(8, 19, seed=0)
    expected = [
        evaluate(
            repeated(found, w), Truth(repeated(truth.objects, w), truth.classes), metric=metric
        )
        for w in weights.T[::3]
    ]
    values = evaluate(found, truth, metric=metric).resampled(figure, weights)[::3]
    np.testing.assert_allclose(values, [score[figure] for score in expected], atol=tolerance)


def test_resamples_are_the_same_at_every_vector_width(tmp_path):
    document, found = crowded_scene(2)
    score = evaluate(found, truth_of(document, tmp_path))
    values = set()
    for level in backend.simd_levels():
        with simd_level(level):
            values.add(score.resampled("AP", draw_weights(8, 50, 0)).tobytes())
    assert len(values) == 1


@pytest.mark.filterwarnings("ignore:ADD and ADD-S")
@pytest.mark.parametrize("figure", ["translation_AUC", "translation_error", "recall"])
def test_resampled_poses(figure):
    truth = Truth(posed([(n, 1, 1, [1, 0, 0, 0, 0, 0, 1]) for n in range(6)]), metric="pose")
    found = posed([(n, 1, 1, [1, 0, 0, 0, n / 32, 0, 1]) for n in range(1, 6)], image_ids=range(6))
    weights = draw_weights(6, 5, seed=0)
    expected = [
        evaluate(repeated(found, w), Truth(repeated(truth.objects, w), metric="pose"))[figure]
        for w in weights.T
    ]
    np.testing.assert_allclose(evaluate(found, truth).resampled(figure, weights), expected, 1e-6)


def test_equal_settings_seldom_show_a_winner():
    rng, weights, findings = np.random.default_rng(0), draw_weights(100, 300, 0), 0
    for _ in range(100):
        per_image = 5 * rng.normal(size=100) + rng.normal(size=(20, 100))
        values, resampled = per_image.mean(axis=1), per_image @ weights / 100
        findings += values.max() - values[0] > margins(resampled, values.argmax(), 100, 0.95)[0]
    assert findings <= 8
    # Pairing removes what the images share, so a small real gain stands out.
    assert margins(resampled, 0, 100, 0.95).max() < 0.6 < 2 * resampled.std(axis=1).min()


def test_best_f1_is_the_best_of_all_thresholds_and_filter_keeps_it(tmp_path):
    document, found = crowded_scene(4)
    found = found.replace(scores=found.scores / np.float32(0.7))
    truth = truth_of(document, tmp_path)

    def f1(kept, label):
        score = evaluate(kept, truth)
        own = score.records.take(score.records.labels == label)
        outcomes = matching.outcomes(own.true_positive, own.ignored)
        positives = score.positives[list(score.classes).index(label)]
        return 2 * (outcomes == 1).sum() / ((outcomes != 2).sum() + positives)

    score = evaluate(found, truth)
    filtered = Pipeline([{"filter": filter_options(score)}])(found)
    for label, point in best_f1(score)[0].items():
        best = max(f1(found.take(found.scores >= t), label) for t in np.unique(found.scores))
        assert point.f1 == pytest.approx(best) == f1(filtered, label)


def test_thresholds_use_the_results_own_labels(tmp_path):
    truth = truth_of(instances([(1, 5, BOX, {})], [1], [5]), tmp_path)
    found = detections([(1, 0, 0.3, BOX)], class_names=np.array(["class 5"]))
    assert filter_options(evaluate(found, truth))["class_thresholds"] == {0: 0.3}


def values_of(pipeline, *texts):
    return [setting.values for setting in expand(pipeline, parse_grid(texts))]


def test_grids():
    pipeline, key = Pipeline(["nms", "filter"]), "nms.iou_threshold"
    assert values_of(pipeline, f"{key}=0.1:0.3:0.1") == [{}, {key: 0.1}, {key: 0.2}, {key: 0.3}]
    for text in ("0.5,0.6,0.60", "[0.5, 0.6]", "0,5;0,6"):
        assert values_of(pipeline, f"{key}={text}") == [{key: 0.5}, {key: 0.6}]
    assert values_of(pipeline, "nms.max_detections=null,5")[0] == {"nms.max_detections": None}
    assert values_of(pipeline, "filter.labels=[1,2],[3]")[1] == {"filter.labels": (1, 2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("iou=0.5", "write it as in"),
        ("nms.iou_treshold=0.5", "--grid.*iou_threshold"),
        ("nms.iou_threshold=0.5,7", "at most 1"),
        ("nms.iou_threshold=0.9:0.1:0.1", "rising"),
        ("nms.iou_threshold=0:1:1e-9", "under 10,000"),
        ("ssd.clip=true", "no stage 'ssd'"),
        ("stage=ssd", "cannot take the place"),
    ],
)
def test_bad_grids(text, message):
    with pytest.raises(ConfigError, match=message):
        values_of(Pipeline(["nms"]), text)


@pytest.fixture
def sample(sample_data):
    return ["-c", "yolox_coco", sample_data / "yolox.npz", "--gt", sample_data / "truth.json"]


def scored(config, sample, folder, *settings):
    invoke("run", "-c", config, sample[2], *settings, "-o", folder / "found.npz")
    return json.loads(invoke("eval", folder / "found.npz", *sample[3:], "--json").stdout)["AP"]


def test_a_sweep_equals_separate_runs_and_writes_what_runs(sample, tmp_path, monkeypatch):
    reads, read = [], RunConfig.read
    monkeypatch.setattr(RunConfig, "read", lambda *given: reads.append(given) or read(*given))
    grid = ["-g", "yolo.iou_threshold=0.3,0.6", "-g", "yolo.score_threshold=0.01,0.8"]
    outputs = {"-o": "best.yaml", "--thresholds": "f1.yaml", "--plot": "map.png"}
    named = [part for flag, name in outputs.items() for part in (flag, tmp_path / name)]
    summary = json.loads(invoke("sweep", *sample, *grid, *named, "--json").stdout)
    assert (len(reads), len(summary["settings"])) == (1, 5)
    for entry in summary["settings"]:
        settings = [f"--set={key}={value}" for key, value in entry["options"].items()]
        assert entry["AP"] == scored("yolox_coco", sample, tmp_path, *settings)
        if entry["options"].get("yolo.score_threshold") == 0.8:
            assert entry["worse"] and entry["interval"][1] < 0
    assert scored(tmp_path / "best.yaml", sample, tmp_path) == summary["best"]["AP"]
    kept = invoke("run", "-c", tmp_path / "f1.yaml", tmp_path / "found.npz").stdout.count("\n")
    assert 0 < kept < summary["best"]["detections"]
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("own_sizes", [False, True])
def test_a_file_for_each_image_gives_the_same_sweep(own_sizes, sample, tmp_path):
    arrays = dict(np.load(sample[2]))
    for at, image_id in enumerate(arrays["image_ids"]):
        pred = arrays["pred"][at].astype("f4" if at == 5 else "f2")  # That one fits no other.
        sizes = {name: arrays[name][at] for name in ("image_hw", "ratio") if own_sizes}
        np.savez(tmp_path / f"{image_id}.npz", pred=pred, **sizes)
    flags = ["-g", "yolo.iou_threshold=0.3,0.6", "--json", *sample[3:]]
    images = [] if own_sizes else ["--images", sample[4]]
    apart, whole = (
        json.loads(invoke("sweep", *sample[:2], *inputs, *flags).stdout)["settings"]
        for inputs in ([tmp_path, *images], [sample[2]])
    )
    assert apart == whole


def test_methods_of_thinning_in_one_command(sample, tmp_path):
    grid = ["stage=nms,soft_nms,matrix_nms", "nms.iou_threshold=0.5,0.65", "soft_nms.sigma=0.3,0.5"]
    done = invoke(
        "sweep", *sample, *(f"--grid={g}" for g in grid), "--json", "-o", tmp_path / "c.yaml"
    )
    summary = json.loads(done.stdout)
    by_options = {tuple(entry["options"].values()): entry["AP"] for entry in summary["settings"]}
    assert len(by_options) == 6 and len(set(by_options.values())) == 5
    assert by_options["nms", 0.65] == by_options[()]
    assert scored(tmp_path / "c.yaml", sample, tmp_path) == summary["best"]["AP"]


def test_fusion_in_the_place_of_nms(sample):
    done = invoke("sweep", *sample, "--grid=stage=fuse", "--grid=fuse.scoring=avg,max", "--json")
    assert len({entry["AP"] for entry in json.loads(done.stdout)["settings"]}) == 3


def test_a_saved_result_in_several_files_needs_no_config(tmp_path):
    document, found = crowded_scene(3)
    truth_of(document, tmp_path)
    for start in (0, 4):
        found.images(start, start + 4).save(tmp_path / "parts" / f"{start}.npz")
    arguments = ["sweep", tmp_path / "parts", "--gt", tmp_path / "instances.json"]
    table = invoke(*arguments, "-g", "nms.iou_threshold=0.5,0.51", "-o", tmp_path / "c.yaml").stdout
    assert "within noise" in table and "as given" in table and "8 images" in table
    assert list(yaml.safe_load((tmp_path / "c.yaml").read_text())["stages"][0]) == ["nms"]
    arguments += ["-g", "filter.max_detections=5"]
    assert "would replace" in invoke(*arguments, "-o", arguments[3], status=2).stderr
    assert "standard output" in invoke(*arguments, "-o", "-", status=2).stderr
    (tmp_path / "parts" / "4.npz").write_bytes(b"")  # The name is checked before any is read.
    assert "AP50" in invoke(*arguments, "--figure", "mAP", status=2).stderr
