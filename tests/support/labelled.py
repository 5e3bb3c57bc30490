"""Small results and ground truth for the tests of eval, sweep, diff and draw."""

import json

import numpy as np

from detpost import Detections
from detpost.evaluate import read_truth


def detections(rows, image_ids=None, space="image", **fields):
    """From rows of (image id, label, score, box)."""
    ids = list(dict.fromkeys(row[0] for row in rows)) if image_ids is None else list(image_ids)
    return Detections(
        boxes=np.array([row[3] for row in rows], float) if rows else np.zeros((0, 4)),
        scores=np.array([row[2] for row in rows], np.float32),
        labels=np.array([row[1] for row in rows], np.int64),
        image_index=np.array([ids.index(row[0]) for row in rows], np.int64),
        source_index=np.arange(len(rows)),
        image_ids=np.array(ids),
        space=space,
        **fields,
    ).ranked()


def posed(rows, has_rotation=True, image_ids=None):
    """From rows of (image id, label, score, quaternion and translation)."""
    result = detections(rows, image_ids)
    return result.replace(boxes=None, poses=result.boxes.astype("f4"), has_rotation=has_rotation)


def xywh(box):
    return [float(value) for value in (box[0], box[1], box[2] - box[0], box[3] - box[1])]


def instances(objects, image_ids, labels):
    """A COCO document from rows of (image id, label, xyxy box, other fields)."""
    return {
        "info": {},
        "images": [{"id": i, "height": 300, "width": 400} for i in image_ids],
        "categories": [{"id": label, "name": f"class {label}"} for label in labels],
        "annotations": [
            {"id": n, "image_id": image, "category_id": label, "bbox": xywh(box), **fields}
            for n, (image, label, box, fields) in enumerate(objects, 1)
        ],
    }


def truth_of(document, folder):
    path = folder / "instances.json"
    path.write_text(json.dumps(document))
    return read_truth(path)


def crowded_scene(seed, images=8, per_image=40):
    """A COCO document and a result. Whole coordinates on a coarse grid and few distinct scores
    make ties, overlaps exactly at a threshold and areas exactly at a limit common."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(1000)[:images].tolist()

    def box():
        corner, size = 8 * rng.integers(0, 8, 2), rng.choice([16, 32, 40, 80, 96, 120], 2)
        return np.concatenate([corner, corner + size])

    objects, rows = [], []
    for image in ids:
        own = [(int(rng.choice([1, 3, 7])), box()) for _ in range(rng.integers(0, 10))]
        own += own[:1]
        for label, place in own:
            area = float(np.prod(xywh(place)[2:]) * rng.choice([1, 0.6]))
            objects.append(
                (image, label, place, {"area": area, "iscrowd": int(rng.random() < 0.15)})
            )
        for _ in range(rng.integers(0, per_image)):
            label, place = int(rng.choice([1, 3, 7, 9])), box()
            if own and rng.random() < 0.7:
                label, place = own[rng.integers(len(own))]
                place = place + 2 * rng.integers(-2, 3, 4) * rng.integers(0, 2, 4)
            rows.append((image, label, rng.integers(1, 12) / 16, place))
    return instances(objects, ids, [1, 3, 7, 9]), detections(rows, ids)
