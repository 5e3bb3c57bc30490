"""Masks and keypoints, judged by pycocotools; and LVIS, judged by its own API."""

import copy
import json

import numpy as np
import pytest
from commandline import invoke
from labelled import crowded_scene, detections, instances, truth_of, xywh

from detpost import ConfigError, DetpostWarning, InputError
from detpost.detections import masks
from detpost.evaluate import accumulator, evaluate
from detpost.evaluate.accumulator import Accumulator
from detpost.formats import read_detections

BOX = [10, 10, 60, 60]


def records_of(found):
    ids = found.image_ids[found.image_index].tolist()
    rows = zip(ids, found.labels.tolist(), found.scores.tolist(), found.boxes, strict=True)
    return [{"image_id": i, "category_id": c, "score": s, "bbox": xywh(b)} for i, c, s, b in rows]


def scored(document, records, folder, **options):
    (folder / "results.json").write_text(json.dumps(records))
    found, truth = read_detections(folder / "results.json"), truth_of(document, folder)
    return evaluate(found, truth, **options)


def pycocotools(document, records, kind):
    judge = pytest.importorskip("pycocotools.coco").COCO()
    judge.dataset = copy.deepcopy(document)
    judge.createIndex()
    results = judge.loadRes(copy.deepcopy(records))
    run = pytest.importorskip("pycocotools.cocoeval").COCOeval(judge, results, kind)
    run.evaluate(), run.accumulate(), run.summarize()
    return run.stats


def add_masks(document, records, with_boxes):
    """A pentagon in each box: a polygon for an object, and run lengths for the others."""
    encode = pytest.importorskip("pycocotools.mask").frPyObjects
    for entry in (*document["annotations"], *records):
        x, y, w, h = entry["bbox"]
        polygon = [[x, y, x + w, y + h / 5, x + w, y + h, x + w / 2, y + 0.8 * h, x, y + h]]
        runs = {"size": [300, 400], "counts": encode(polygon, 300, 400)[0]["counts"].decode()}
        entry["segmentation"] = runs if entry.get("iscrowd", True) else polygon
        if "score" in entry and not with_boxes:
            del entry["bbox"]


def into_two_images(document, records):
    document["images"] = document["images"][:2]
    for entry in (*document["annotations"], *records):
        entry["image_id"] = document["images"][entry["image_id"] % 2]["id"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:the results list", "ignore:some images have more")
def test_masks_equal_pycocotools(seed, tmp_path):
    document, found = crowded_scene(seed, 20, 15)
    records = records_of(found)
    add_masks(document, records, with_boxes=seed % 2)
    if seed > 3:
        into_two_images(document, records)
    score = scored(document, records, tmp_path, metric="masks")
    expected = pycocotools(document, records, "segm")
    np.testing.assert_allclose([score[n] for n in score.figures], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:the results list", "ignore:some images have more")
def test_keypoints_equal_pycocotools(seed, tmp_path):
    rng, (document, found) = np.random.default_rng(seed), crowded_scene(seed, 10, 90)
    records, figure = records_of(found), rng.integers(0, 9, (17, 2)) / 8
    for entry in (*document["annotations"], *records):
        points = figure * entry["bbox"][2:] + entry["bbox"][:2] + rng.integers(-2, 3, (17, 2))
        flags = rng.integers(0, 3, 17) * (rng.random() < 0.8)
        entry["keypoints"] = np.column_stack([points, flags]).ravel().tolist()
        if "score" not in entry:
            entry["num_keypoints"] = int(np.count_nonzero(flags))
        elif seed % 2:
            del entry["bbox"]
    score = scored(document, records, tmp_path, metric="keypoints")
    expected = pycocotools(document, records, "keypoints")
    assert expected[0] > 0.01
    np.testing.assert_allclose([score[n] for n in score.figures], expected, rtol=0, atol=1e-12)


def federated(seed):
    rng, (document, found) = np.random.default_rng(seed), crowded_scene(seed, 15, 40)
    for category, frequency in zip(document["categories"], "rcfr", strict=True):
        category["frequency"] = frequency
    for entry in document["annotations"]:
        del entry["iscrowd"]
    document["annotations"][0]["area"] = 0
    for image in document["images"]:
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = [label for label in (1, 3, 7, 9) if rng.random() < 0.3]
    return document, found


@pytest.mark.parametrize(("metric", "kind"), [("lvis", "bbox"), ("lvis_masks", "segm")])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:the results list", "ignore:The 'warn' method")
def test_lvis_equals_its_api(metric, kind, seed, tmp_path, monkeypatch):
    lvis = pytest.importorskip("lvis")
    monkeypatch.setattr(np, "float", float, raising=False)
    document, found = federated(seed)
    records = records_of(found)
    if kind == "segm":
        add_masks(document, records, with_boxes=seed % 2)
    score = scored(document, records, tmp_path, metric=metric, max_detections=25)
    truth = lvis.LVIS(str(tmp_path / "instances.json"))
    run = lvis.LVISEval(truth, lvis.LVISResults(truth, records, max_dets=25), kind)
    run.run()
    expected = list(run.results.values())
    np.testing.assert_allclose([score[n] for n in score.figures], expected, rtol=0, atol=1e-12)


def test_lvis_truth_chooses_its_metric_and_is_scored_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(accumulator, "ROWS_AT_ONCE", 30)
    document, found = federated(0)
    truth = truth_of(document, tmp_path)
    batches = Accumulator(truth)
    for image in range(found.image_count):
        batches.update(found.images(image, image + 1))
    assert batches.compute().to_dict() == evaluate(found, truth, metric="lvis").to_dict()
    with pytest.warns(DetpostWarning, match="LVIS.*--metric lvis"):
        evaluate(found, truth, metric="coco")


def square(height=300, width=400):
    bitmap = np.zeros((1, height, width), bool)
    bitmap[:, 10:60, 10:60] = True
    shape = np.array([[height, width]])
    return detections([(1, 1, 1, BOX)], masks=masks.from_bitmaps(bitmap), image_shape=shape)


def test_what_a_metric_needs_is_named(tmp_path):
    plain = detections([(1, 1, 1, BOX)])
    truth = truth_of(instances([(1, 1, BOX, {})], [1], [1]), tmp_path)
    for metric in ("masks", "keypoints", "lvis", "kitti"):
        with pytest.raises(InputError, match=f"{metric}.*(has none|needs)"):
            evaluate(plain, truth, metric=metric)

    fields = {"segmentation": [[10, 10, 60, 10, 60, 60, 10, 60]], "keypoints": [20, 20, 2] * 5}
    truth = truth_of(instances([(1, 1, BOX, fields)], [1], [1]), tmp_path)
    for options in ({"metric": "masks"}, {"metric": "keypoints", "sigmas": [1]}):
        with pytest.raises(InputError, match="results have none"):
            evaluate(plain, truth, **options)
        assert evaluate(plain.take([]), truth, **options)["AP"] == 0
    assert evaluate(square(), truth, metric="masks")["AP"] == 1
    with pytest.warns(DetpostWarning, match="only their boxes.*--metric masks"):
        evaluate(square(), truth)
    with pytest.raises(InputError, match="400 high and 300 wide"), pytest.warns(match="swapped"):
        evaluate(square(400, 300), truth, metric="masks")

    five = plain.replace(keypoints=np.full((1, 5, 3), 21, np.float32))
    with pytest.raises(ConfigError, match=r"5 keypoints.*--sigmas"):
        evaluate(five, truth, metric="keypoints")
    assert evaluate(five, truth, metric="keypoints", sigmas=[0.1])["AP"] == 1
    assert evaluate(five, truth, metric="keypoints", sigmas=[0.001] * 5)["AP"] == 0
    with pytest.raises(InputError, match=r"4 keypoints.*truth 5"):
        evaluate(five.replace(keypoints=five.keypoints[:, :4]), truth, metric="keypoints")


@pytest.mark.parametrize(
    ("line", "moved", "flags"),
    [
        ("0 .1 .1 .5 .1 .5 .5 .3 .5 .1 .5", "0 .1 .1 .5 .1 .5 .39 .3 .39 .1 .39", ["masks"]),
        # 20 pixels off in one of two points, in a box of 200 by 100: an OKS of 0.81.
        (
            "0 .5 .5 .5 .5 .4 .4 2 .6 .6 2",
            "0 .5 .5 .5 .5 .45 .4 1 .6 .6 1",
            ["keypoints", "--sigmas", "0.1,0.1"],
        ),
    ],
)
@pytest.mark.parametrize("in_pixels", [False, True])
def test_yolo_labels(line, moved, flags, in_pixels, tmp_path):
    for name, text in (("truth", line), ("found", f"{moved} 0.9")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(text)
    shape = "kpt_shape: [2, 3]\n" * (flags[0] == "keypoints")
    (tmp_path / "data.yaml").write_text(f"names: [thing]\n{shape}")
    (tmp_path / "sizes.csv").write_text("image_id,height,width\na,200,400\n")
    results, sizes = tmp_path / "found", ["--images", tmp_path / "sizes.csv"]
    if in_pixels:
        invoke("convert", results, *sizes, "-o", results := tmp_path / "found.json")
    command = ["eval", results, "--gt", tmp_path / "truth", "--json", "--metric", *flags]
    summary = json.loads(invoke(*command, *sizes).stdout)
    assert summary["AP"] == pytest.approx(0.5 if flags[0] == "masks" else 0.7)
    if not in_pixels:
        assert "--images" in invoke(*command, status=1).stderr
