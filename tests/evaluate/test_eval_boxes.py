"""The metrics for boxes, judged by pycocotools and by loops that read like the definitions."""

import copy

import numpy as np
import pytest
from labelled import crowded_scene, detections, instances, truth_of, xywh

import detpost
from detpost import ConfigError, DetpostWarning, InputError
from detpost.evaluate import accumulator, evaluate
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.geometry import corners

TWELVE = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
BOX = [10, 10, 60, 60]


def pycocotools(document, found, **parameters):
    judge = pytest.importorskip("pycocotools.coco").COCO()
    judge.dataset = copy.deepcopy(document)
    judge.createIndex()
    ids = found.image_ids[found.image_index].tolist()
    records = [
        {"image_id": image, "category_id": int(label), "score": float(score), "bbox": xywh(box)}
        for image, label, score, box in zip(
            ids, found.labels, found.scores, found.boxes, strict=True
        )
    ]
    run = pytest.importorskip("pycocotools.cocoeval").COCOeval(
        judge, judge.loadRes(records), "bbox"
    )
    vars(run.params).update(parameters)
    run.evaluate()
    run.accumulate()
    return run


def mean_defined(values):
    return values[values > -1].mean() if (values > -1).any() else -1


@pytest.mark.parametrize("seed", range(10))
def test_twelve_figures_and_each_class_equal_pycocotools(seed, tmp_path):
    document, found = crowded_scene(seed, *((2, 600) if seed == 0 else (seed, 40)))
    run = pycocotools(document, found)
    run.summarize()
    summary = evaluate(found, truth_of(document, tmp_path)).to_dict()
    np.testing.assert_allclose([summary[name] for name in TWELVE], run.stats, rtol=0, atol=1e-12)
    for entry in summary["per_class"]:
        precision = run.eval["precision"][:, :, run.params.catIds.index(entry["label"]), 0, -1]
        assert entry["AP"] == pytest.approx(mean_defined(precision), abs=1e-12)


@pytest.mark.parametrize("cap", [3, 300])
def test_another_cap(cap, tmp_path):
    document, found = crowded_scene(0, 2, 900)
    run = pycocotools(document, found, maxDets=[cap])
    score = evaluate(found, truth_of(document, tmp_path), max_detections=cap)
    assert score["AP"] == pytest.approx(mean_defined(run.eval["precision"][:, :, :, 0]))
    assert score[f"AR{cap}"] == pytest.approx(mean_defined(run.eval["recall"][:, :, 0]))
    assert score["AR100"] == evaluate(found, truth_of(document, tmp_path))["AR100"]


def test_proposal_recall_ignores_labels(tmp_path):
    document, found = crowded_scene(5, 3, 1500)
    found = found.replace(labels=0 * found.labels)
    score = evaluate(found, truth_of(document, tmp_path), metric="proposals")
    for annotation in document["annotations"]:
        annotation["category_id"] = 1
    run = pycocotools(document, found.replace(labels=found.labels + 1), maxDets=[100, 300, 1000])
    recall = run.eval["recall"][:, 0, 0]
    assert [score[f"AR{n}"] for n in (100, 300, 1000)] == pytest.approx(recall.mean(axis=0))
    assert [score[f"recall{n}"] for n in (100, 300, 1000)] == pytest.approx(recall[0])


def pascal_reference(document, found, label, pad):
    objects = [a for a in document["annotations"] if a["category_id"] == label]
    ids = found.image_ids[found.image_index]
    rows = sorted(np.flatnonzero(found.labels == label), key=lambda r: (-found.scores[r], ids[r]))
    taken, hits, grow = set(), [], np.array([0, 0, pad, pad])
    for row in rows:
        own = [a for a in objects if a["image_id"] == ids[row]]
        boxes = np.reshape(
            [[x, y, x + w, y + h] for x, y, w, h in (a["bbox"] for a in own)], (-1, 4)
        )
        iou = detpost.iou(found.boxes[row : row + 1] + grow, boxes + grow)[0]
        best = (
            own[iou.argmax()]
            if len(own) and (iou.max() >= 0.5 if pad else iou.max() > 0.5)
            else None
        )
        hits.append(best is not None and best["id"] not in taken)
        taken.add(best and best["id"])
    recall, precision = (
        np.cumsum(hits) / len(objects),
        np.cumsum(hits) / np.arange(1, len(hits) + 1),
    )
    eleven = np.mean(
        [precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)]
    )
    return eleven, sum(precision[row:].max() for row in np.flatnonzero(hits)) / len(objects)


@pytest.mark.parametrize(("metric", "pad"), [("voc", 1), ("dota", 0)])
@pytest.mark.parametrize("seed", range(3))
def test_voc_and_dota_follow_their_definition(metric, pad, seed, tmp_path):
    document, found = crowded_scene(seed)
    for annotation in document["annotations"]:
        annotation["iscrowd"] = 0
    for entry in evaluate(found, truth_of(document, tmp_path), metric=metric).to_dict()[
        "per_class"
    ]:
        expected = pascal_reference(document, found, entry["label"], pad)
        assert (entry["AP"], entry["AP_area"]) == pytest.approx(expected)


def test_turning_the_whole_scene_changes_nothing(tmp_path):
    document, found = crowded_scene(3)
    # Off the grid, so that rounding cannot move an overlap across a threshold.
    found.boxes += np.random.default_rng(0).uniform(-1, 1, found.boxes.shape)
    truth = truth_of(document, tmp_path)
    upright = evaluate(found, truth).to_dict()
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    truth.objects.boxes = (corners(truth.objects.boxes) @ turn).reshape(-1, 8)
    centres, sizes = (
        corners(found.boxes).mean(axis=1) @ turn,
        found.boxes[:, 2:] - found.boxes[:, :2],
    )
    angles = np.full((len(found), 1), np.degrees(np.arctan2(0.6, 0.8)))
    turned = evaluate(found.replace(boxes=np.hstack([centres, sizes, angles])), truth)
    assert [turned[name] for name in TWELVE] == pytest.approx([upright[name] for name in TWELVE])


def test_no_detections_score_zero(tmp_path):
    truth = truth_of(instances([(1, 1, BOX, {})], [1], [1]), tmp_path)
    score = evaluate(detections([], [1]), truth)
    assert (score["AP"], score["AR100"], score["APm"], score["APs"]) == (0, 0, 0, -1)
    with pytest.warns(DetpostWarning, match="0 of the 1 images"):
        assert evaluate(detections([]), truth)["AP"] == 0


def test_text_ids_an_annotation_id_of_zero_and_no_iscrowd(tmp_path):
    objects = [("007", 1, BOX, {"id": 0}), ("Straße 1", 1, BOX, {"id": 0})]
    truth = truth_of(instances(objects, ["Straße 1", "007"], [1]), tmp_path)
    found = detections([("007", 1, 0.5, BOX), ("Straße 1", 1, 0.4, BOX)])
    assert evaluate(found, truth)["AP"] == pytest.approx(1)


def test_images_without_results_count_unless_told_otherwise(tmp_path):
    truth = truth_of(
        instances([(i, 1, BOX, {}) for i in (1, 2, 3, 4)], [1, 2, 3, 4], [1]), tmp_path
    )
    found = detections([("000002", 1, 0.5, BOX)], ["000002", "000003"])
    with pytest.warns(DetpostWarning, match="2 of the 4 images.*--listed-images-only"):
        assert evaluate(found, truth)["AR100"] == 0.25
    assert evaluate(found, truth, listed_images_only=True)["AR100"] == 0.5


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (detections([("cat.jpg", 1, 1, BOX)]), r"cat\.jpg.*5001"),
        (detections([(5001, 0, 1, BOX)]), r"labels.* 0.*1, 90.*relabel"),
        (detections([(5001, 1, 1, BOX)], space="network"), "network.*rescale"),
        (detections([(5001, 1, 1, BOX)], space="unit"), r"0\.\.1.*rescale"),
        (detections([(5001, 1, 1, [0.1, 0.1, 0.5, 1.02])], space="unknown"), r"0\.\.1.*rescale"),
        (detections([("5001", 1, 1, BOX), ("05001", 1, 1, BOX)]), "5001"),
    ],
)
def test_results_that_do_not_fit_the_truth(found, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evaluate(found, truth_of(instances([(5001, 1, BOX, {})], [5001], [1, 90]), tmp_path))


def test_class_names_outrank_numbers(tmp_path):
    truth = truth_of(instances([(1, 5, BOX, {})], [1], [1, 5]), tmp_path)
    found = detections([(1, 1, 1, BOX)], class_names=np.array(["unused", "Class-5"]))
    assert evaluate(found, truth)["AP"] == pytest.approx(1)


def test_swapped_height_and_width_are_named(tmp_path):
    truth = truth_of(instances([(1, 1, BOX, {})], [1], [1]), tmp_path)
    with pytest.warns(DetpostWarning, match="swapped"):
        evaluate(detections([(1, 1, 1, BOX)], image_shape=np.array([[400, 300]])), truth)


def test_an_option_of_another_metric_is_refused(tmp_path):
    document, found = crowded_scene(0)
    with pytest.raises(ConfigError, match="iou_threshold is for"):
        evaluate(found, truth_of(document, tmp_path), iou_threshold=0.7)


def test_an_overlap_at_the_threshold_counts_for_voc_only(tmp_path):
    truth = truth_of(instances([(1, 1, [1, 1, 10, 20], {})], [1], [1]), tmp_path)
    assert evaluate(detections([(1, 1, 1, [1, 1, 10, 10])]), truth, metric="voc")["recall"] == 1
    assert evaluate(detections([(1, 1, 1, [1, 1, 10, 10.5])]), truth, metric="dota")["recall"] == 0


def test_results_are_shifted_onto_truth_that_counts_from_one(tmp_path):
    truth = truth_of(instances([(1, 1, [5, 5, 6, 6], {})], [1], [1]), tmp_path)
    found, options = detections([(1, 1, 1, [4, 4, 6, 6])]), {"metric": "voc", "iou_threshold": 1}
    assert evaluate(found, truth, **options)["recall"] == 0
    assert evaluate(found, truth, one_based_truth=True, **options)["recall"] == 1


def test_reaching_the_default_cap_is_a_warning(tmp_path, recwarn):
    truth = truth_of(instances([(1, 1, BOX, {})], [1], [1]), tmp_path)
    found = detections([(1, 1, 0.5, BOX)] * 101)
    evaluate(found.take(slice(100)), truth), evaluate(found, truth, max_detections=100)
    assert not recwarn
    with pytest.warns(DetpostWarning, match="more than 100.*--max-detections"):
        evaluate(found, truth)


@pytest.mark.parametrize("seed", range(3))
def test_many_objects_in_an_image_equal_pycocotools(seed, tmp_path):
    document, found = crowded_scene(seed, 40, 12)
    document["images"] = document["images"][:2]
    ids = np.array([image["id"] for image in document["images"]])
    for annotation in document["annotations"]:
        annotation["image_id"] = int(ids[annotation["id"] % 2])
    found = found.replace(image_ids=ids, image_index=found.image_index % 2).ranked()
    run = pycocotools(document, found)
    run.summarize()
    score = evaluate(found, truth_of(document, tmp_path))
    np.testing.assert_allclose([score[name] for name in TWELVE], run.stats, rtol=0, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"metric": "voc"}, {"listed_images_only": True}])
@pytest.mark.filterwarnings("ignore:the results list")
def test_batches_in_any_order_give_the_same_score(options, tmp_path, monkeypatch):
    monkeypatch.setattr(accumulator, "ROWS_AT_ONCE", 30)
    document, found = crowded_scene(7, 30)
    truth = truth_of(document, tmp_path)
    one = Accumulator(truth, **options)
    for start in np.random.default_rng(0).permutation(np.arange(0, 28, 2)):
        one.update(found.images(start, start + 2))
    assert one.compute().to_dict() == evaluate(found.images(0, 28), truth, **options).to_dict()

    one.update(found.images(3, 4))
    with pytest.raises(InputError, match=str(found.image_ids[3])):
        one.compute()
    one.reset()
    assert one.compute().detections.sum() == 0
