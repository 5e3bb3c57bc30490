import csv
import json

import numpy as np
import pytest
import rescore_reference as reference
from commandline import invoke, write_crowds
from numpy.testing import assert_array_equal
from rescore_reference import FORMATS, crowd, spoil

import detpost

BOXES = np.float32([[0, 0, 10, 10], [0, 0, 10, 8], [20, 0, 30, 9], [40, 0, 50, 9]])
BOXES = np.concatenate([BOXES, np.float32([[0, 0, np.inf, 9]]), BOXES[[3, 3, 3]]])
SCORES = np.float32([0.9, 0.8, 0.7, 0.6, 0.85, 0.5, 0.1, np.nan])
LIMITS = {"score_threshold": 0.5, "pre_nms_top_n": 5, "max_detections": 2}
REASONS = (
    "kept iou_threshold kept max_detections not_finite pre_nms_top_n score_threshold nan_score"
)


def test_each_rule(device):
    told = detpost.explain(BOXES, SCORES, device=device, **LIMITS)
    assert told.reason.tolist() == REASONS.split()
    assert told.by_source_index.tolist() == [-1, 0] + [-1] * 6
    assert_array_equal(told.scores, SCORES)
    assert_array_equal(told.overlap, np.float32([np.nan, 0.8] + [np.nan] * 6))
    assert_array_equal(told.threshold, [np.nan, 0.5] + [np.nan] * 6)


def test_the_threshold_itself(device):
    for inclusive, reason in ((False, "kept"), (True, "iou_threshold")):
        told = detpost.explain(BOXES[:2], iou_threshold=0.8, inclusive=inclusive, device=device)
        assert told.reason[1] == reason


@pytest.mark.parametrize("box_format", FORMATS)
@pytest.mark.parametrize("count", [0, 1, 127, 129, 300])
@pytest.mark.parametrize("overlap", ["iou", "ios"])
def test_the_best_suppressor_is_blamed(device, box_format, count, overlap):
    boxes, scores, labels = crowd(count, count, box_format)
    boxes, scores = spoil(boxes, scores) if count > 1 else (boxes, scores)
    options = {"box_format": box_format, "overlap": overlap, "iou_threshold": 0.3}
    told = detpost.explain(boxes, scores, labels=labels, device=device, **options)
    blamed = reference.suppressors(boxes, scores, labels, 0.3, overlap=overlap)
    assert told.by_source_index.tolist() == [blamed.get(row, -1) for row in range(count)]
    assert [blamed.get(row) == -1 for row in range(count)] == (told.reason == "kept").tolist()
    rows = np.flatnonzero(told.reason == "iou_threshold")
    iou = reference.overlaps(boxes, boxes, overlap=overlap)
    assert_array_equal(told.overlap[rows], iou[rows, told.by_source_index[rows]])


@pytest.mark.parametrize(
    "options",
    [
        {"iou_threshold": 0.9, "eta": 0.98},
        {"class_iou_thresholds": {1: 0.1, 2: 0.9}, "pixel_offset": True},
        {"class_agnostic": True, "overlap": "diou"},
        {"multi_label": False, "activation": "softmax"},
    ],
)
def test_it_tells_what_suppress_does(device, options):
    boxes = np.stack([crowd(80, seed)[0] for seed in range(2)])
    scores = np.random.default_rng(0).random((2, 80, 3))
    options = {**options, "score_threshold": 0.4, "device": device}
    told, detections = (
        detpost.explain(boxes, scores, **options),
        detpost.suppress(boxes, scores, **options),
    )

    def entries(image, row, label, among=slice(None)):
        return set(zip(image[among], row[among], label[among], strict=True))

    kept, blamed = entries(*told[:3], told.reason == "kept"), told.reason == "iou_threshold"
    assert kept == entries(detections.image_index, detections.source_index, detections.labels)
    assert entries(told.image_index, told.by_source_index, told.by_label, blamed) <= kept
    assert set(told.reason) == {"kept", "iou_threshold", "score_threshold"}
    assert len({entry[:2] for entry in entries(*told[:3])}) == 160
    assert (told.overlap > told.threshold)[blamed].all()


def test_flat_rows_and_results_keep_their_own_numbers():
    arrays = {"boxes": BOXES[[2, 1, 0, 0]], "scores": [4, 1, 2, 3], "image_index": [1, 1, 0, 1]}
    for told in (
        detpost.explain(**arrays),
        detpost.explain(detpost.suppress(**arrays, iou_threshold=None)),
    ):
        assert told.source_index.tolist() == [2, 0, 1, 3]
        assert told.by_source_index.tolist() == [-1, -1, 3, -1]


def test_the_command_writes_csv_and_json_lines(tmp_path):
    np.savez(tmp_path / "in.npz", boxes=BOXES, scores=SCORES, image_ids=["=a,b"])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in LIMITS.items()]
    plain = invoke("nms", tmp_path / "in.npz", *flags).stdout
    for name in ("why.csv", "why.jsonl"):
        assert (
            invoke("nms", tmp_path / "in.npz", *flags, "--explain", tmp_path / name).stdout == plain
        )
    rows = list(csv.reader((tmp_path / "why.csv").read_text().splitlines()))
    assert rows[2] == ["'=a,b", "1", "0", "0.8", "iou_threshold", "0", "0", "0.8", "0.5"]
    assert rows[8][3:] == ["nan", "nan_score", "", "", "", ""]
    records = list(map(json.loads, (tmp_path / "why.jsonl").read_text().splitlines()))
    assert [record["reason"] for record in records] == REASONS.split()
    assert (list(records[1]), records[1]["overlap"], records[7]["score"]) == (rows[0], 0.8, None)


def test_many_inputs_after_other_stages(tmp_path):
    write_crowds(tmp_path / "in", 3)
    (tmp_path / "c.yaml").write_text("stages: [{filter: {max_detections: 20}}, nms]")
    flags = ["--config", tmp_path / "c.yaml", "--explain", tmp_path / "why.csv"]
    invoke("nms", tmp_path / "in", *flags, "-o", f"{tmp_path}/out/")
    rows = list(csv.DictReader((tmp_path / "why.csv").read_text().splitlines()))
    assert [row["image_id"] for row in rows] == ["000"] * 20 + ["001"] * 20 + ["002"] * 20
    kept = [int(row["source_index"]) for row in rows[40:] if row["reason"] == "kept"]
    assert kept == sorted(detpost.load(tmp_path / "out" / "002.npz").source_index)


def test_the_file_replaces_nothing_that_matters(tmp_path):
    source, out, why = tmp_path / "in.csv", tmp_path / "out.csv", tmp_path / "why.csv"
    source.write_text("x1,y1,x2,y2\n0,0,1,1\n")
    assert "would replace the input" in invoke("nms", source, "--explain", source, status=2).stderr
    assert "another name" in invoke("nms", source, "-o", out, "--explain", out, status=2).stderr
    assert ".jsonl" in invoke("nms", source, "--explain", tmp_path / "why.png", status=2).stderr
    (tmp_path / "bad.npz").write_bytes(b"PK")
    invoke("nms", source, tmp_path / "bad.npz", "--explain", why, status=1)
    assert not why.exists()
    assert not out.exists()
