"""The kitti metric, against loops that read like the benchmark's description."""

import numpy as np
import pytest
from commandline import invoke

import detpost
from detpost import ConfigError, DetpostWarning
from detpost.evaluate import evaluate, paired_difference, read_truth
from detpost.formats import read_detections

NAMES = ["Car", "Car", "Van", "Pedestrian", "Person_sitting", "Cyclist", "DontCare"]
LIMITS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}


def street(seed):
    """Objects and detections of some frames, as a name and the numbers of a line."""
    rng, frames = np.random.default_rng(seed), []
    for _ in range(25):
        objects, found = [], []
        for _ in range(rng.integers(0, 9)):
            x, height = 20 * rng.integers(0, 6), rng.choice([24, 25, 30, 40, 60, 60])
            flags = [rng.choice([0, 0, 0.3, 0.6]), rng.choice([0, 0, 1, 2, 3]), rng.normal()]
            place = [x / 20, 1.5, 10 + rng.integers(0, 3), rng.normal()]
            values = np.array([*flags, x, 0, x + 60, height, 1.5, 1.6, 4, *place])
            objects.append((rng.choice(NAMES), values.round(2)))
            for _ in range(rng.integers(0, 4)):
                name = objects[-1][0] if rng.random() < 0.7 else rng.choice(NAMES)
                noise = rng.normal(0, [0, 0, 0.5, 3, 2, 3, 2, *[0.08] * 7])
                score = rng.integers(1, 16) / 16
                found.append((name.replace("DontCare", "Car"), np.r_[values + noise, score]))
        frames.append((objects, found))
    return frames


def written(frames, folder):
    for side, name in enumerate(("truth", "found")):
        (folder / name).mkdir()
        for number, frame in enumerate(frames):
            lines = [" ".join([kind, *map(repr, values.tolist())]) for kind, values in frame[side]]
            (folder / name / f"{number:06}.txt").write_text("\n".join(lines))
    return read_detections(folder / "found"), read_truth(folder / "truth")


def overlap(kind, a, b, share=False):
    if kind == "2d":
        sides = np.minimum(a[5:7], b[5:7]) - np.maximum(a[3:5], b[3:5])
        common, sizes = sides.clip(0).prod(), [(v[5:7] - v[3:5]).prod() for v in (a, b)]
    else:
        boxes = (v[None, [10, 12, 9, 8, 13]] for v in (a, b))
        iou = detpost.iou(*boxes, box_format="rotated", angle="ccw_radians")[0, 0]
        sizes = [v[8] * v[9] for v in (a, b)]
        common = iou * sum(sizes) / (1 + iou)
        if kind == "3d":
            common *= max(min(a[11], b[11]) - max(a[11] - a[7], b[11] - b[7]), 0)
            sizes = [v[7:10].prod() for v in (a, b)]
    return common / (sizes[0] if share else sum(sizes) - common)


def reference(frames, name, kind, difficulty):
    height, occlusion, truncation = LIMITS[difficulty]
    least, similar = (0.7, "Van") if name == "Car" else (0.5, "Person_sitting" * (name[0] == "P"))
    scenes = []
    for objects, found in frames:
        found = [(v, v[6] - v[4] >= height) for n, v in found if n == name or v[6] - v[4] < height]
        wanted = [
            (v, n == name and v[6] - v[4] > height and v[1] <= occlusion and v[0] <= truncation)
            for n, v in objects
            if n in (name, similar)
        ]
        regions = [v for n, v in objects if n == "DontCare" and kind == "2d"]
        covered = [any(overlap(kind, v, r, True) > least for r in regions) for v, _ in found]
        ious = [[overlap(kind, v, true) for v, _ in found] for true, _ in wanted]
        scenes.append((wanted, found, ious, covered))

    def matched(threshold):
        hits, false = [], 0
        for wanted, found, ious, covered in scenes:
            free = [j for j, (v, _) in enumerate(found) if v[14] >= (threshold or 0)]
            for (true, counts), row in zip(wanted, ious, strict=True):
                merit = [row[j] * tall if threshold else v[14] for j, (v, tall) in enumerate(found)]
                if near := [j for j in free if row[j] > least]:
                    free.remove(best := max(near, key=merit.__getitem__))
                    own, tall = found[best]
                    hits += [(own[14], (1 + np.cos(true[2] - own[2])) / 2)] * bool(counts and tall)
            false += sum(found[j][1] and not covered[j] for j in free)
        return hits, false

    count = sum(counts for wanted, *_ in scenes for _, counts in wanted)
    scores, curves, recall = sorted(matched(None)[0], reverse=True), [], 0
    for i, (score, _) in enumerate(scores):
        if i + 1 == len(scores) or (i + 2) / count - recall >= recall - (i + 1) / count:
            hits, false = matched(score)
            curves.append(np.array([len(hits), sum(s for _, s in hits)]) / (len(hits) + false))
            recall += 1 / 40
    curves = np.array(curves + [[0, 0]] * (41 - len(curves)))
    return np.maximum.accumulate(curves[::-1])[:-1].mean(axis=0) if count else [-1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_every_figure_follows_the_description(seed, tmp_path):
    frames = street(seed)
    score = evaluate(*written(frames, tmp_path))
    assert score.metric == "kitti" and len(score.figures) == 36 and score["Car_3d_hard"] > 0
    for name in (name for name in score.figures if "aos" not in name):
        precision, similarity = reference(frames, *name.split("_"))
        assert score[name] == pytest.approx(precision, abs=1e-12), name
        if "2d" in name:
            assert score[name.replace("2d", "aos")] == pytest.approx(similarity, abs=1e-12)


def test_results_with_less_give_fewer_figures(tmp_path):
    found, truth = written(street(0), tmp_path)
    whole = evaluate(found, truth)
    flat = evaluate(found.replace(boxes=found.row_extras["image_box"], row_extras={}), truth)
    assert {n: flat[n] for n in flat.figures} == {n: whole[n] for n in whole.figures if "2d" in n}
    with pytest.warns(DetpostWarning, match="image_box"):
        assert len(evaluate(found.replace(row_extras={}), truth).figures) == 18
    assert evaluate(found.take([]), truth)["Car_3d_hard"] == 0
    with pytest.raises(ConfigError, match="no bootstrap"):
        paired_difference(whole, whole)


@pytest.mark.parametrize("alpha", [np.nan, np.inf, 1e308])
def test_an_alpha_that_is_no_angle_leaves_orientation_unscored(tmp_path, alpha):
    found, truth = written(street(0), tmp_path)
    found.row_extras["alpha"][0] = alpha
    with pytest.warns(DetpostWarning, match="orientation is not scored"):
        assert not [name for name in evaluate(found, truth).figures if "aos" in name]


def test_other_metrics_compare_3d_boxes_by_volume(tmp_path):
    car = np.array([0, 0, 0, 0, 0, 60, 60, 2, 2, 4, 0, 1, 10, 0.3])
    raised = np.r_[car[:11], 0.5, car[12:], 0.9]
    found, truth = written([([("Car", car)], [("Car", raised)])], tmp_path)
    recalls = [
        evaluate(found, truth, metric="dota", iou_threshold=t)["recall"] for t in (0.59, 0.61)
    ]
    assert recalls == [1, 0]


def test_it_has_no_curves_to_plot(tmp_path):
    written(street(0), tmp_path)
    flags = ["--gt", tmp_path / "truth", "--plot", tmp_path / "a.png"]
    assert "kitti metric" in invoke("eval", tmp_path / "found", *flags, status=2).stderr
    assert not (tmp_path / "a.png").exists()
