"""The operator workloads: an input, detpost's public call, its peers and its targets."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import detpost
from benchmarks import inputs, peers, poses


class Workload(NamedTuple):
    load: Callable
    call: Callable
    gpu_target_ms: float | None = None
    cpu_target_ratio: float | None = None
    """To the fastest peer, on one thread."""
    peers: dict[str, Callable] = {}
    """Of these, only torchvision runs on the GPU."""
    elsewhere: str | None = None
    """A peer of other_environment.py."""
    check: Callable | None = None
    """Of a result and the input, where no peer gives the same result."""


def _nms(load, gpu, cpu, *names):
    known = {
        "torchvision": peers.torchvision_nms,
        "lsnms": peers.lsnms_nms,
        "powerboxes": peers.powerboxes_nms,
        "ONNX Runtime": peers.onnxruntime_nms,
    }
    chosen = {name: known[name] for name in names or known}
    return Workload(load, lambda a: detpost.nms(a["boxes"], a["scores"], 0.4), gpu, cpu, chosen)


def _proposals(images, gpu, cpu=None):
    def call(a, **more):
        return detpost.proposals(a["scores"], a["deltas"], a["anchors"], a["im_shape"], **more)

    peer = {"torchvision": peers.torchvision_proposals}
    return Workload(partial(inputs.rpn, images=images), call, gpu, cpu, peer, "paddle")


def _ssd(images, gpu, cpu=None):
    def call(a, score_threshold=0.1, **more):
        options = {"score_threshold": score_threshold, "iou_threshold": 0.6, "max_detections": 100}
        return detpost.ssd(a["cls_prob"], a["loc_pred"], a["anchors"], **options, **more)

    peer = {"torchvision": peers.torchvision_ssd}
    return Workload(partial(inputs.ssd, images=images), call, gpu, cpu, peer, "mxnet")


def _yolo(images, threshold, gpu, cpu=None):
    def call(a, score_threshold=threshold, **more):
        return detpost.yolo(
            a["pred"],
            variant="yolox",
            multi_label=True,
            score_threshold=score_threshold,
            iou_threshold=0.65,
            max_detections=100,
            **more,
        )

    peer = {"torchvision": partial(peers.torchvision_yolox, score_threshold=threshold)}
    return Workload(partial(inputs.yolox, images=images), call, gpu, cpu, peer)


def _rotated_iou(count, gpu, cpu, peer):
    def check(matrix, arrays):
        assert (matrix.diagonal() == 1).all() and (matrix == matrix.T).all()

    def call(a):
        return detpost.iou(a["boxes"], a["boxes"], box_format="rotated")

    return Workload(partial(inputs.rotated_crowd, count=count), call, gpu, cpu, peer, check=check)


def _hough(name, gpu, cpu=None):
    own = poses.WORKLOADS[name]
    # No other voting layer runs on a CPU, so the yardstick is reading the vertex map once.
    baseline = {"NumPy's sum": lambda arrays, device: partial(np.sum, arrays["vertex_map"])}
    return Workload(own.load, own.call, gpu, cpu, baseline if cpu else {}, check=own.check)


WORKLOADS = {
    "nms-2k": _nms(partial(inputs.crowd, count=1599), 0.07, 10),
    "nms-8k": _nms(partial(inputs.crowd, count=8345), 0.15, 12),
    "nms-60k": _nms(partial(inputs.crowd, count=59500), 0.6, 40),
    "nms-250k": _nms(
        partial(inputs.tiled_crowd, tiles=30), 1.5, None, "torchvision", "lsnms", "powerboxes"
    ),
    "nms-1m": _nms(partial(inputs.tiled_crowd, tiles=120), 4, None, "lsnms"),
    "proposals-1": _proposals(1, 0.15, 200),
    "proposals-16": _proposals(16, 0.2),
    "ssd-1": _ssd(1, 0.07),
    "ssd-32": _ssd(32, 0.09, 8),
    "yolo-1": _yolo(1, 0.25, 0.05),
    "yolo-16": _yolo(16, 0.25, 0.06),
    "yolo-eval-16": _yolo(16, 0.001, 0.12, 15),
    "rotated-iou": _rotated_iou(None, 0.2, None, {}),
    "rotated-iou-2k": _rotated_iou(2000, None, 3, {"powerboxes": peers.powerboxes_rotated_iou}),
    "rotated-nms": Workload(
        inputs.rotated_crowd,
        lambda a: detpost.nms(a["boxes"], a["scores"], 0.4, box_format="rotated"),
        0.25,
        10,
        {"powerboxes": peers.powerboxes_nms, "OpenCV": peers.opencv_rotated_nms},
    ),
    "hough-1": _hough("hough-1", 0.35),
    "hough-10": _hough("hough-10", 0.12, 2),
    "hough-10-refine": _hough("hough-10-refine", 0.25),
}
