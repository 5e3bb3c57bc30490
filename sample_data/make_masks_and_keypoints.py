"""Writes yolo_segment.npz and yolo_pose.npz: simulated YOLO exports, for a 256 × 256 input.

No network made them. Around the objects of truth.json, a mask is the ellipse that fills its box,
and a person's keypoints are one standing figure, stretched to the box.
"""

import json
from pathlib import Path

import numpy as np

from detpost.ops.transforms.relabel import COCO_IDS

HERE = Path(__file__).parent
SIDE, ROWS, CELLS, PROTOTYPES = 256, 1344, 64, 32
# The nose; then the left eye, ear, shoulder, elbow, wrist, hip, knee and ankle, in box sizes.
LEFT = [[54, 6], [60, 8], [75, 20], [88, 36], [92, 50], [65, 52], [66, 74], [66, 96]]
FIGURE = np.array([[50, 9], *(point for x, y in LEFT for point in ([x, y], [100 - x, y]))]) / 100


def letterboxed(image, objects):
    """Centres and sizes on the network's input."""
    photograph = np.array([image["width"], image["height"]])
    resized = np.round(photograph * SIDE / photograph.max())
    boxes = np.array([each["bbox"] for each in objects]) * np.tile(resized / photograph, 2)
    return np.c_[boxes[:, :2] + boxes[:, 2:] / 2 + (SIDE - resized) // 2, boxes[:, 2:]]


def export(boxes, labels, classes, tails, rng):
    """Three rows answer to each object, a little apart."""
    rows = np.zeros((ROWS, 4 + classes + tails.shape[1]), np.float32)
    places = rng.choice(ROWS, (len(boxes), 3), replace=False)
    for own, box, label, tail in zip(places, boxes, labels, tails, strict=True):
        rows[own, :4] = box + rng.normal(0, 0.01, (3, 4)) * np.tile(box[2:], 2)
        rows[own, 4 + label], rows[own, 4 + classes :] = rng.uniform(0.5, 0.95, 3), tail
    return rows.T


def segment(image, objects, rng):
    boxes = letterboxed(image, objects)
    centres = (np.indices((CELLS, CELLS))[::-1] + 0.5) * SIDE / CELLS
    prototypes = np.zeros((PROTOTYPES, CELLS, CELLS), np.float16)
    for prototype, box in zip(prototypes, boxes[:, :, None, None], strict=False):
        prototype[:] = (1 - np.hypot(*((centres - box[:2]) / box[2:] * 2))).clip(-1)
    labels = [list(COCO_IDS).index(each["category_id"]) for each in objects]
    coefficients = 8 * np.eye(len(boxes), PROTOTYPES)
    return {"output0": export(boxes, labels, 80, coefficients, rng), "output1": prototypes}


def pose(image, objects, rng):
    boxes = letterboxed(image, [each for each in objects if each["category_id"] == 1])
    points = boxes[:, None, :2] + (FIGURE - 0.5) * boxes[:, None, 2:]
    points = np.dstack([points, rng.uniform(0.6, 1, points.shape[:2])]).reshape(len(boxes), -1)
    return {"output0": export(boxes, [0] * len(boxes), 1, points, rng)}


def main():
    truth, rng = json.loads((HERE / "truth.json").read_text()), np.random.default_rng(0)
    images = [image for image in truth["images"] if image["id"] in (184324, 252219)]
    for name, network in (("yolo_segment", segment), ("yolo_pose", pose)):
        outputs = [
            network(image, [a for a in truth["annotations"] if a["image_id"] == image["id"]], rng)
            for image in images
        ]
        np.savez_compressed(
            HERE / f"{name}.npz",
            **{key: np.stack([each[key] for each in outputs]) for key in outputs[0]},
            image_ids=[image["id"] for image in images],
            image_hw=[[image["height"], image["width"]] for image in images],
            input_hw=[SIDE, SIDE],
        )


if __name__ == "__main__":
    main()
