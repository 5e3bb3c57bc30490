"""Simulated network outputs at the sizes that people really run. Use them for timing, never for AP.

They have the shapes of today's models, around the objects of sample_data/truth.json. An anchor's
score rises with its overlap with an object, and its deltas point at that object, with noise. Each
network is a function from an image's number to that image's arrays, with a batch axis of one.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from benchmarks.inputs import SAMPLE_DATA, F

FRAME = 800, 1344
"""Height and width of the input of all networks but YOLOv8."""
YOLO_FRAME = 640, 640
PHOTOGRAPH = 720, 1280


def batch(network, images):
    with ThreadPoolExecutor() as threads:
        each = list(threads.map(network, range(images)))
    return {name: np.concatenate([arrays[name] for arrays in each]) for name in each[0]}


@cache
def _scenes():
    """For each image that has objects, their corners in 0..1 and their category ids."""
    truth, scenes = json.loads((SAMPLE_DATA / "truth.json").read_text()), []
    for image in truth["images"]:
        if own := [a for a in truth["annotations"] if a["image_id"] == image["id"]]:
            boxes = F([a["bbox"] for a in own]) / F([image["width"], image["height"]] * 2)
            boxes[:, 2:] += boxes[:, :2]
            scenes.append((boxes, np.int64([a["category_id"] for a in own])))
    return scenes


def _objects(image, frame, classes):
    boxes, ids = _scenes()[image % len(_scenes())]
    return boxes * F(frame[::-1] * 2), ids * 13 % classes


def _grid_anchors(frame, stride, scales, ratios=(0.5, 1, 2)):
    """(H, W, A, 4) corners."""
    sides = [[stride * s / r**0.5, stride * s * r**0.5] for r in ratios for s in scales]
    half = F(sides).round() / 2
    y, x = F(np.mgrid[0 : frame[0] : stride, 0 : frame[1] : stride])
    return np.stack([x, y, x, y], -1)[:, :, None] + np.c_[-half, half]


def _respond(anchors, boxes, labels, classes, rng, floor):
    """Logits (N, classes) and deltas (N, 4) of a detector that has learnt these objects."""
    low, high = np.ascontiguousarray(anchors.T).reshape(2, 2, -1)
    size = high - low
    area, closeness = size.prod(0), np.zeros(len(anchors), F)
    best = np.zeros(len(anchors), int)
    for number, (start, end) in enumerate(boxes.reshape(-1, 2, 2, 1)):
        inter = (np.minimum(high, end) - np.maximum(low, start)).clip(0).prod(0)
        overlap = inter / (area + (end - start).prod() - inter)
        best[overlap > closeness] = number
        np.maximum(closeness, overlap, out=closeness)
    logits = rng.standard_normal((len(anchors), classes), F) * F(0.7)
    logits += closeness[:, None] * 2 + floor
    logits[np.arange(len(anchors)), labels[best]] += closeness * (2 - floor)
    start, end = boxes[best].T.reshape(2, 2, -1)
    deltas = np.r_[(start + end - low - high) / 2 / size, np.log((end - start) / size)]
    deltas *= (closeness * 2.5).clip(0, 1) ** 2
    return logits, (deltas + rng.standard_normal(deltas.shape, F) * F(0.06)).T


def _pyramid_anchors(strides, scales):
    return {f"anchors_{n}": _grid_anchors(FRAME, step, scales) for n, step in enumerate(strides)}


def _pyramid(image, anchors, classes):
    rng, scene = np.random.default_rng(image), _objects(image, FRAME, classes)
    arrays = {"image_shape": F([FRAME])}
    for level, grid in enumerate(anchors.values()):
        tables = _respond(grid.reshape(-1, 4), *scene, classes, rng, -7.0)
        for name, table in zip(("scores", "deltas"), tables, strict=True):
            maps = table.reshape(1, *grid.shape[:2], -1).transpose(0, 3, 1, 2)
            arrays[f"{name}_{level}"] = np.ascontiguousarray(maps)
    return arrays


@cache
def rpn_anchors():
    return _pyramid_anchors((4, 8, 16, 32, 64), (8,))


def rpn_fpn(image):
    """Faster R-CNN's RPN: logits and deltas of 268,569 anchors on five levels."""
    return _pyramid(image, rpn_anchors(), 1)


@cache
def retinanet_anchors():
    return _pyramid_anchors((8, 16, 32, 64, 128), (4, 5.04, 6.35))


def retinanet(image):
    """RetinaNet: logits of 80 classes, and deltas, of 201,600 anchors on five levels."""
    return _pyramid(image, retinanet_anchors(), 80)


def yolov8(image):
    """An exported YOLOv8: pred (1, 84, 8400), decoded, with its sigmoid applied."""
    grids = [_grid_anchors(YOLO_FRAME, stride, (6,), (1,)) for stride in (8, 16, 32)]
    anchors = np.concatenate([grid.reshape(-1, 4) for grid in grids])
    scene, size = _objects(image, YOLO_FRAME, 80), anchors[:, 2:] - anchors[:, :2]
    logits, deltas = _respond(anchors, *scene, 80, np.random.default_rng(image), -10.0)
    centres = anchors[:, :2] + size * (0.5 + deltas[:, :2])
    rows = np.c_[centres, size * np.exp(deltas[:, 2:]), 1 / (1 + np.exp(-logits))]
    return {"pred": np.ascontiguousarray(rows.T[None], F)}


def yolov8_maps(image):
    """That network undecoded: head_L (1, 64 + 80, H, W) of logits, and the pred that they give."""
    pred, arrays, decoded, first = yolov8(image)["pred"][0], {}, [], 0
    for level, stride in enumerate((8, 16, 32)):
        grid = [side // stride for side in YOLO_FRAME]
        own, first = pred[:, first : first + grid[0] * grid[1]], first + grid[0] * grid[1]
        points = np.indices(grid, F).reshape(2, -1)[::-1] + F(0.5)
        offset, half = own[:2] / stride - points, own[2:4] / stride / 2
        steps = np.arange(16, dtype=F)[:, None]
        bins = (6 - (steps - np.r_[half - offset, half + offset].clip(0, 15)[:, None]) ** 2).clip(
            -6
        )
        logits = np.log(own[4:] / (1 - own[4:]))
        arrays[f"head_{level}"] = np.r_[bins.reshape(64, -1), logits].reshape(1, -1, *grid)
        before, after = ((np.exp(bins) * steps).sum(1) / np.exp(bins).sum(1)).reshape(2, 2, -1)
        boxes = np.r_[points + (after - before) / 2, before + after] * stride
        decoded.append(np.r_[boxes, own[4:]])
    return arrays | {"pred": np.hstack(decoded)[None]}


def masks_100():
    """32 smooth prototypes of 160 × 160, and 100 boxes of 20 to 200 px with their coefficients."""
    rng = np.random.default_rng(0)
    (y, x), waves = np.mgrid[:160, :160], rng.normal(0, 0.15, (2, 32, 1, 1))
    sides = rng.uniform(20, 200, (100, 2))
    corners = rng.random((100, 2)) * ([640, 480] - sides)
    return {
        "prototypes": F(np.sin(waves[0] * x + waves[1] * y + rng.uniform(0, 7, (32, 1, 1))))[None],
        "coefficients": rng.standard_normal((100, 32), F),
        "boxes": F(np.c_[corners, corners + sides]),
        "scores": F(np.linspace(0.9, 0.3, 100)),
        "zeros": np.zeros(100, np.int64),
        "windows": F([[0, -80, 640, 560]] * 100),
        "image_shape": F([[480, 640]]),
    }


def yolov8_truth(images):
    """The objects that `yolov8` answers to, as a COCO data set. `images` are its arguments."""
    height, width = YOLO_FRAME
    listed = [{"id": n, "file_name": f"{n:06}.jpg"} for n in range(len(images))]
    objects = [
        {"image_id": n, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": 0}
        for n, image in enumerate(images)
        for (x1, y1, x2, y2), label in zip(
            *(array.tolist() for array in _objects(image, YOLO_FRAME, 80)), strict=True
        )
    ]
    return {
        "images": [image | {"height": height, "width": width} for image in listed],
        "annotations": [
            each | {"id": n, "area": each["bbox"][2] * each["bbox"][3]}
            for n, each in enumerate(objects, 1)
        ],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(80)],
    }


def box_head(image, classes):
    """Faster R-CNN's second stage on 1,000 proposals. `classes` counts the background."""
    rng, count = np.random.default_rng(image), 1000
    boxes, labels = _objects(image, FRAME, classes - 1)
    near = boxes[rng.integers(len(boxes), size=count)]
    size = near[:, 2:] - near[:, :2]
    corner = near[:, :2] + size * rng.normal(0, 0.25, size.shape)
    proposals = F(np.c_[corner, corner + size * np.exp(rng.normal(0, 0.3, size.shape))])
    logits, deltas = _respond(proposals, boxes, labels, classes - 1, rng, -9.0)
    noise = rng.standard_normal((count, classes, 4), F) * F(0.2)
    return {
        "proposals": proposals[None],
        "scores": np.c_[np.zeros(count, F), logits + 1][None],
        "deltas": (deltas[:, None] * F([10, 10, 5, 5]) + noise).reshape(1, count, -1),
        "image_shape": F([FRAME]),
    }
