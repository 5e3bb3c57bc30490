"""Seeded, valid arguments for every public call that reaches the extension.

Each maker takes a `random.Random` and returns keyword arguments.
"""

import hough_scenes
import made_boxes
import made_heads
import numpy as np

import detpost
from detpost.ops.iou import Iou
from detpost.ops.poses.pnp import Pnp
from detpost.ops.suppression.nms import Nms
from detpost.pipeline import registry

F = np.float32
COUNTS = [0, 1, 2, 5, 8, 17, 33, 64, 65, 130, 257]
FORMATS = ["xyxy", "xyxy", "xywh", "cxcywh", "rotated", "rotated", "quad", "box3d"]


def noise(rng):
    return np.random.default_rng(rng.getrandbits(32))


def boxes_of(rng, count, box_format):
    if count >= 50 and rng.random() < 0.4:
        boxes, _ = made_boxes.hard(rng.choice(made_boxes.HARD), count)
    else:
        boxes, _ = made_boxes.crowd(count, rng.getrandbits(32), rng.choice([F, F, float]))
    if box_format in ("rotated", "quad", "box3d"):
        boxes = made_boxes.rotated(boxes)
    if box_format == "box3d":
        z, height = noise(rng).uniform(1, 3, (2, count)).astype(boxes.dtype)
        return np.column_stack([boxes[:, :2], z, boxes[:, 2:4], height, np.radians(boxes[:, 4])])
    return made_boxes.quads(boxes) if box_format == "quad" else boxes


def nms(rng, box_format=None, count=None):
    if count is None:
        count = rng.choice(COUNTS) if rng.random() < 0.97 else 1100  # Beyond the plain walk.
    box_format = box_format or rng.choice(FORMATS)
    return {
        "boxes": boxes_of(rng, count, box_format),
        "scores": noise(rng).random(count, F).round(rng.choice([1, 7])),
        "labels": rng.choice([None, noise(rng).integers(3, size=count)]),
        "box_format": box_format,
    }


def suppress(rng):
    call = nms(rng)
    count, form = len(call["boxes"]), rng.randrange(6)
    if form == 0:
        call |= {"scores": noise(rng).random((count, rng.choice([2, 17])), F), "labels": None}
    elif form == 1:
        call["boxes"] = np.column_stack([call["boxes"], call.pop("scores")])
    if rng.random() < 0.3:
        call["image_index"] = noise(rng).integers(3, size=count)
    elif rng.random() < 0.4:
        call |= {k: np.stack([v, v[::-1]]) for k, v in call.items() if isinstance(v, np.ndarray)}
    return call


def iou(rng):
    box_format, count, paired = rng.choice(FORMATS), rng.choice(COUNTS), rng.random() < 0.3
    a = boxes_of(rng, count, box_format)
    b = rng.choice([a, boxes_of(rng, count if paired else rng.choice(COUNTS), box_format)])
    return {"a": a, "b": b, "paired": paired, "box_format": box_format}


def pyramid(rng, classes, per_cell=3):
    grids = rng.choice([[(1, 1)], [(3, 5)], [(9, 7)], [(8, 6), (4, 3)], [(5, 9), (3, 5), (2, 3)]])
    images = rng.randint(1, 3)
    scores, deltas, anchors, shape = made_heads.pyramid(grids, images, classes, rng.getrandbits(32))
    call = {
        "scores": [level[:, : per_cell * classes] for level in scores],
        "deltas": [level[:, : per_cell * 4] for level in deltas],
        "anchors": [level[:, :, :per_cell] for level in anchors],
    }
    if rng.random() < 0.3:  # One table for all levels.
        for name, columns in (("scores", classes), ("deltas", 4)):
            rows = [
                level.transpose(0, 2, 3, 1).reshape(images, -1, columns) for level in call[name]
            ]
            call[name] = np.hstack(rows)
        call["anchors"] = np.vstack([level.reshape(-1, 4) for level in call["anchors"]])
        call["level_sizes"] = np.prod(grids, axis=1) * per_cell
    if rng.random() < 0.3:
        levels = range(len(grids))
        call |= {"anchors": None, "anchor_sizes": [32 << level for level in levels]}
        call |= {"strides": [8 << level for level in levels], "input_hw": np.array(grids[0]) * 8}
    return call | {"image_shape": shape}


def proposals(rng):
    call = pyramid(rng, 1)
    if rng.random() < 0.2:
        rows = rng.choice(COUNTS)
        call = {
            "scores": noise(rng).random((2, rows), F),
            "deltas": F(noise(rng).normal(0, 0.3, (2, rows, 5))),
            "anchors": boxes_of(rng, rows, "rotated"),
            "image_shape": F([200, 300]),
        }
    elif rng.random() < 0.2:
        call["variances"] = F([0.1, 0.1, 0.2, 0.2])
    return call


def retinanet(rng):
    return pyramid(rng, rng.choice([1, 2, 17]))


def fcos(rng):
    call = pyramid(rng, rng.choice([1, 2, 17]), per_cell=1)
    deltas = call["deltas"]
    if isinstance(deltas, list):
        return call | {"centerness": [d[:, :1] for d in deltas], "deltas": [abs(d) for d in deltas]}
    return call | {"centerness": deltas[..., :1], "deltas": abs(deltas)}


def ssd(rng):
    arrays = made_heads.ssd(rng.choice(COUNTS), rng.choice([2, 5]), 2, rng.getrandbits(32))
    return dict(zip(("scores", "deltas", "anchors"), arrays, strict=True))


def yolo(rng):
    variant = rng.choice(["v5", "v8", "yolox", "obb"])
    rows = rng.choice([21, 84, 189] if variant == "yolox" else COUNTS)
    pred = noise(rng).random((rng.randint(1, 3), rows, rng.choice([6, 9, 23])), F)
    return {"pred": pred.swapaxes(1, 2) if variant in ("v8", "obb") else pred, "variant": variant}


def box_head(rng):
    rows, classes = rng.choice(COUNTS), rng.choice([2, 5, 18])
    call = {
        "scores": F(noise(rng).normal(0, 2, (rows, classes))),
        "deltas": F(noise(rng).normal(0, 1, (rows, 4 * rng.choice([1, classes])))),
        "proposals": boxes_of(rng, rows, "xyxy"),
    }
    if rng.random() < 0.5:
        call["image_index"] = noise(rng).integers(2, size=rows)
    else:
        call = {name: np.stack([array, array[::-1]]) for name, array in call.items()}
    return call | {"image_shape": F([[200, 300], [90, 70]])}


def detr(rng):
    shape = rng.randint(1, 3), rng.choice(COUNTS)
    logits = F(noise(rng).normal(0, 3, (*shape, rng.choice([2, 8, 19]))))
    return {"logits": logits, "pred_boxes": noise(rng).random((*shape, 4), F)}


def hough(rng):
    images, (height, width) = rng.randint(1, 2), rng.choice([(1, 9), (7, 1), (16, 17), (21, 34)])
    call = hough_scenes.crowded(rng.getrandbits(32), height, width, images)
    if rng.random() < 0.3:
        call["vertex_map"] = call["vertex_map"].transpose(0, 3, 1, 2)
    if rng.random() < 0.4:
        call["quaternions"] = noise(rng).random((images, 4, 4), F)
    if rng.random() < 0.2:
        call |= {"gt": F([[0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1]]), "training_targets": True}
    mode = rng.choice(list(hough_scenes.MODES.values()))
    return call | mode | {"min_pixels": 3, "skip_pixels": rng.choice([1, 3])}


def fuse(rng):
    box_format = rng.choice(["xyxy", *FORMATS])
    models = [nms(rng, box_format) for _ in range(rng.randint(1, 3))]
    return {
        "inputs": [model["boxes"] for model in models],
        "scores": [model["scores"] for model in models],
        "labels": [noise(rng).integers(2, size=len(model["boxes"])) for model in models],
        "box_format": box_format,
    }


def merge_tiles(rng):
    call = nms(rng)
    index = np.arange(len(call["boxes"])) % 3
    tiles = detpost.suppress(**call, image_index=index, iou_threshold=None)
    count = tiles.image_count
    return {
        "tiles": tiles,
        "offsets": noise(rng).integers(9, size=(count, 2)),
        "tile_scales": rng.choice([None, np.full(count, 0.5)]),
        "parent_ids": rng.choice([None, np.arange(count) % 2]),
    }


MAKERS = {
    **{maker.__name__: maker for maker in (nms, suppress, iou, hough, fuse, merge_tiles)},
    **{maker.__name__: maker for maker in (proposals, ssd, yolo, retinanet, fcos, box_head, detr)},
    **dict.fromkeys(("soft_nms", "matrix_nms", "explain"), suppress),
}


def options_of(name):
    owners = {"suppress": Nms, "explain": Nms, "iou": Iou, "dense_pnp": Pnp}
    return (owners.get(name) or registry.stage_class(name)).options
