"""Errors, confusion and paired differences."""

import numpy as np
import pytest
from labelled import crowded_scene, detections, instances, posed, truth_of, xywh

from detpost import ConfigError, InputError
from detpost.evaluate import Truth, analyse_errors, confusion_matrix, evaluate, paired_difference

A, B, C = [10, 10, 60, 60], [100, 10, 150, 60], [200, 10, 250, 60]
TIDE_NAMES = {
    "Cls": "class",
    "Loc": "location",
    "Both": "both",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "miss",
    "FalsePos": "false_positives",
    "FalseNeg": "false_negatives",
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore:some images have more")
def test_errors_equal_tidecv(seed, tmp_path):
    tidecv = pytest.importorskip("tidecv")
    document, found = crowded_scene(seed, *((3, 300) if seed == 0 else (4 * seed, 20)))
    truth, results = tidecv.Data("truth"), tidecv.Data("results")
    for image in sorted(found.image_ids.tolist()):
        truth.add_image(image, "")
    for category in document["categories"]:
        truth.add_class(category["id"], category["name"])
    for entry in document["annotations"]:
        add = truth.add_ignore_region if entry["iscrowd"] else truth.add_ground_truth
        add(entry["image_id"], entry["category_id"], entry["bbox"])
    ids = found.image_ids[found.image_index].tolist()
    for row in zip(ids, found.labels.tolist(), found.scores.tolist(), found.boxes, strict=True):
        results.add_detection(*row[:3], xywh(row[3]))
    run = tidecv.TIDE().evaluate(truth, results)

    analysis = analyse_errors(evaluate(found, truth_of(document, tmp_path)))
    assert analysis.ap == pytest.approx(run.ap / 100, abs=1e-12)
    for kind, gain in (run.fix_main_errors() | run.fix_special_errors()).items():
        own = analysis.kinds[TIDE_NAMES[kind.short_name]]
        assert own.gain == pytest.approx(gain / 100, abs=1e-12), kind
        assert own.instances == run.count_errors().get(kind, own.instances)


def test_one_mistake_of_each_kind(tmp_path):
    objects = [(1, 1, A, {}), (1, 1, B, {}), (1, 2, C, {}), (1, 2, [0, 200, 50, 250], {})]
    rows = [(1, A), (1, A), (1, [100, 10, 115, 60]), (1, C), (2, [10, 10, 25, 60])]
    rows.append((2, [300, 0, 310, 10]))
    found = detections([(1, label, 1 - n / 9, box) for n, (label, box) in enumerate(rows)])
    kinds = analyse_errors(evaluate(found, truth_of(instances(objects, [1], [1, 2]), tmp_path)))[2]
    assert [kind.instances for kind in kinds.values()] == [1, 1, 1, 1, 1, 1, 5, 3]
    assert kinds["location"].gain > 0 == kinds["duplicate"].gain


@pytest.mark.parametrize("metric", ["coco", "voc"])
def test_confusion(metric, tmp_path):
    crowd = (1, 1, [0, 100, 400, 300], {"iscrowd": 1})
    document = instances([(1, 1, A, {}), (1, 1, B, {}), (1, 2, C, {}), crowd], [1], [1, 2, 3])
    rows = [(2, 0.9, A), (1, 0.8, A), (3, 0.25, B), (2, 0.2, C), (1, 0.9, [0, 100, 9, 109])]
    score = evaluate(
        detections([(1, *row) for row in rows]), truth_of(document, tmp_path), metric=metric
    )
    confusion = confusion_matrix(score)
    assert list(confusion.classes) == [1, 2, 3]
    assert confusion.matrix.tolist() == [[1, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]]
    assert confusion_matrix(score, 0).matrix[1].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_each_object_is_in_the_matrix_once(seed, tmp_path):
    document, found = crowded_scene(seed)
    score = evaluate(found, truth_of(document, tmp_path))
    assert confusion_matrix(score).matrix.sum(axis=1)[:3].tolist() == score.positives.tolist()


def test_poses_have_no_confusion():
    poses = posed([(1, 1, 1, [1, 0, 0, 0, 0, 0, 1])])
    with pytest.raises(ConfigError, match="pose metric"), pytest.warns(match="--models"):
        confusion_matrix(evaluate(poses, Truth(poses, metric="pose")))


def test_a_paired_difference_finds_the_class_that_changed(tmp_path):
    document, found = crowded_scene(0, 60)
    truth = truth_of(document, tmp_path)
    a, b = evaluate(found, truth), evaluate(found.take(found.labels != 3), truth)
    paired = paired_difference(a, b, figure="ap50")
    assert paired.overall.difference == pytest.approx(a["AP50"] - b["AP50"])
    assert paired.overall.significant and paired.overall.margin > 0
    assert {n: c.significant for n, c in paired.by_class.items()} == {1: False, 3: True, 7: False}
    assert paired.by_class[1].margin == 0


def test_a_class_in_one_image_has_no_interval(tmp_path):
    objects = [(1, 1, A, {}), (1, 1, B, {}), (2, 2, A, {}), (3, 2, A, {})]
    truth = truth_of(instances(objects, [1, 2, 3], [1, 2]), tmp_path)
    found = detections([(1, 1, 1, A), (2, 2, 1, A)], [1, 2, 3])
    paired = paired_difference(evaluate(found, truth), evaluate(found.take([1]), truth))
    assert np.isnan(paired.by_class[1].margin) and not paired.by_class[1].significant
    assert paired.to_dict()["per_class"][0]["interval"] == [None, None]

    fewer = evaluate(found.images(0, 2), truth, listed_images_only=True)
    with pytest.raises(InputError, match="same images"):
        paired_difference(evaluate(found, truth), fewer)
