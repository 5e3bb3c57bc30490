"""Writes truth.json: DETR's confident detections on the sample images, as COCO ground truth.

The labels are model-labelled. Run it as `python sample_data/make_truth.py`.
"""

import json
from pathlib import Path

import numpy as np

from detpost import Pipeline
from detpost.ops.transforms.relabel import COCO_IDS

HERE = Path(__file__).parent
CONFIDENT = 0.9
NAMES = """
person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe,
backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball
bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife,
spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair,
couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone,
microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier,
toothbrush
"""


def document() -> dict:
    arrays = dict(np.load(HERE / "detr.npz"))
    overrides = {"detr.score_threshold": CONFIDENT, "rescale.clip": True}
    detections = Pipeline.from_yaml("detr_coco", overrides)(arrays)
    boxes = detections.boxes.astype(float)
    boxes[:, 2:] -= boxes[:, :2]
    rows = zip(
        detections.image_ids[detections.image_index].tolist(),
        detections.labels.tolist(),
        boxes.round(1).tolist(),
        strict=True,
    )
    sizes = zip(detections.image_ids.tolist(), arrays["image_hw"].tolist(), strict=True)
    names = (" ".join(name.split()) for name in NAMES.split(","))
    return {
        "info": {
            "description": f"Model-labelled: DETR-ResNet-50's detections of {CONFIDENT} or more"
        },
        "images": [
            {"id": n, "file_name": f"{n:012}.jpg", "height": h, "width": w} for n, (h, w) in sizes
        ],
        "categories": [{"id": n, "name": name} for n, name in zip(COCO_IDS, names, strict=True)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": label, "bbox": box}
            | {"area": round(box[2] * box[3], 2), "iscrowd": 0}
            for n, (image, label, box) in enumerate(rows, 1)
        ],
    }


if __name__ == "__main__":
    (HERE / "truth.json").write_text(json.dumps(document()).replace("}, ", "},\n") + "\n")
