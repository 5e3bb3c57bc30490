"""Any result, written to any format and read back, scores the same AP or has said why not."""

import warnings

import numpy as np
import pytest

import detpost
from detpost import Detections, DetpostError, DetpostWarning
from detpost.detections.geometry import to_quads
from detpost.evaluate import evaluate
from detpost.evaluate.truth.truth import Truth
from detpost.formats import FORMATS

WRITABLE = [name for name, format in FORMATS.items() if format.writable and name != "bop"]
# These refuse some geometry, or have no place for names or scores.
LEAST_SURVIVORS = {"coco": 10, "coco-labels": 20, "voc-results": 20, "kitti": 10, "dota-labels": 0}
IDS = [
    [7, 139, 42, 5001],
    ["007", "7a", "12", "a b"],
    ["48/1", "48/2", "49/1", "49/2"],
    ["#1", "=x", "é.jpg", "a,b"],
]
NAMES = [["person", "car", "traffic light"], ["7", "-", "船"], ["zebra", "Ant", "#a,b"]]


def made_case(seed):
    """A result and its truth, in a random choice of ids, classes, geometry and extras."""
    rng = np.random.default_rng(seed)
    ids, names = np.array(IDS[seed % 4]), np.array(NAMES[rng.integers(3)])
    labels = np.array([[0, 1, 2], [1, 3, 90], [2, 1, 0]][rng.integers(3)])
    index, classes = np.sort(rng.integers(3, size=12)), rng.permutation(12) % 3
    boxes = np.hstack(
        [rng.uniform(50, 400, (12, 2)), rng.uniform(20, 90, (12, 2)), rng.uniform(-90, 90, (12, 1))]
    )
    width = [4, 4, 4, 5, 8][rng.integers(5)]

    def result(rows, boxes, scores):
        upright = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]])
        return Detections(
            boxes={4: upright, 5: boxes, 8: to_quads(boxes)}[width],
            scores=scores.astype(np.float32),
            labels=labels[classes[rows]],
            image_index=index[rows],
            source_index=np.arange(len(rows)),
            image_ids=ids,
            image_shape=np.tile([600, 800], (4, 1)),
            space="image",
        ).ranked()

    truth = Truth(
        result(np.arange(12), boxes, np.ones(12)),
        dict(zip(labels.tolist(), names.tolist(), strict=True)),
    )
    rows = rng.integers(12, size=30)
    detections = result(rows, boxes[rows] + rng.normal(0, 3, (30, 5)), rng.random(30))
    if naming := rng.integers(3):
        detections.class_names = np.full(labels.max() + 1, "", names.dtype)
        detections.class_names[labels] = names
    if naming == 2:  # Only names, as from a table.
        detections.class_names, made_up = np.unique(detections.label_names(), return_inverse=True)
        detections = detections.replace(labels=made_up, numbered=False)
    extras = rng.choice(["track_id", "frame", "class", "confidence", "video", "poly", "x"], 2)
    detections.row_extras = {str(name): rng.integers(3, size=30) for name in extras}
    if rng.random() < 0.3:
        detections.keypoints = np.tile(
            np.c_[detections.boxes[:, :2], np.ones(30)][:, None], (1, 3, 1)
        ).astype(np.float32)
    return detections, truth


def score(found, truth):
    metric = "coco" if truth.objects.box_format == "xyxy" else "dota"
    return evaluate(found, truth, metric=metric)["AP"]


def messages(caught):
    return {str(each.message) for each in caught if each.category is DetpostWarning}


@pytest.mark.parametrize("format", WRITABLE)
def test_the_score_survives_or_a_warning_comes(tmp_path, format):
    survived = 0
    for seed in range(40):
        found, truth = made_case(seed)
        path = (
            tmp_path
            / f"{seed}{'' if FORMATS[format].many_files else FORMATS[format].extensions[0]}"
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            before = score(found, truth)
            assert before > 0.01 and not messages(caught)
            try:
                detpost.write(found, path, format=format)
                back = detpost.read(path)
                if back.space == "unit":  # As `convert --images` would.
                    scale = np.tile([800, 600], back.boxes.shape[1] // 2)
                    back = back.replace(boxes=back.boxes * scale, space="image")
                after = score(back, truth)
            except DetpostError:
                continue
        if after == pytest.approx(before, abs=1e-12):
            survived += 1
        else:  # Text cannot list an image without detections, and that warning explains nothing.
            assert [text for text in messages(caught) if "the results list" not in text], seed
    assert survived >= LEAST_SURVIVORS.get(format, 40)
