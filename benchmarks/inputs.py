"""The benchmarks' inputs, as float32: from a data folder, or else made from sample_data."""

from functools import cache
from pathlib import Path

import numpy as np

import detpost

SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"
F = np.float32


@cache
def _read(data, name, sample):
    path = Path(data) / name if data else None
    if path is None or not path.exists():
        path = sample and SAMPLE_DATA / sample
    return path and dict(np.load(path))


def _batch(arrays, names, images):
    return {name: F(arrays[name][np.arange(images) % len(arrays[name])]) for name in names}


@cache
def _sample_crowd():
    """The sample RPN's decoded boxes, image beside image."""
    arrays = _read(None, "", "rpn.npz")
    unlimited = {"pre_nms_top_n": None, "max_detections": None, "iou_threshold": None}
    found = detpost.proposals(
        *(arrays[n] for n in ("scores", "deltas", "anchors", "im_shape")), **unlimited
    )
    boxes = found.boxes + F(found.image_index[:, None] * [416, 0, 416, 0])
    return {
        "boxes": np.vstack([boxes, boxes + F([0, 416, 0, 416])]),
        "scores": np.tile(found.scores, 2),
    }


def crowd(data, count):
    """The `count` best boxes of one crowded image, in their order."""
    arrays = _read(data, "crowd/boxes.npz", None) or _sample_crowd()
    rows = np.sort(np.argsort(-arrays["scores"], kind="stable")[:count])
    return {name: arrays[name][rows] for name in ("boxes", "scores")}


def tiled_crowd(data, tiles):
    one = crowd(data, 8345)
    line, column = np.divmod(np.arange(tiles), 11)
    shifts = F(np.stack([column * 1600, line * 898] * 2, axis=1))
    boxes = (one["boxes"] + shifts[:, None]).reshape(-1, 4)
    return {"boxes": boxes, "scores": np.tile(one["scores"], tiles)}


def rotated_crowd(data, count=None):
    arrays = _read(data, "crowd/rotated.npz", None)
    if arrays is None:
        arrays = crowd(data, 8345)
        low, high = np.split(arrays["boxes"], 2, axis=1)
        angles = np.random.default_rng(0).uniform(-90, 90, (len(low), 1))
        arrays["boxes"] = F(np.hstack([(low + high) / 2, high - low, angles]))
    return {name: arrays[name][:count] for name in ("boxes", "scores")}


def rpn(data, images):
    arrays = _read(data, "rpn/single_level.npz", "rpn.npz")
    return {
        **_batch(arrays, ("scores", "deltas", "im_shape"), images),
        "anchors": arrays["anchors"],
    }


def ssd(data, images):
    arrays = _read(data, "ssd/mobilenet_128.npz", "ssd.npz")
    return {**_batch(arrays, ("cls_prob", "loc_pred"), images), "anchors": arrays["anchors"]}


def yolox(data, images):
    return _batch(_read(data, "yolox/nano_128_pruned.npz", "yolox.npz"), ("pred",), images)
