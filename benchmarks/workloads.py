"""The workloads of the Python calls: an input, detpost's public call and its peers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

import detpost
from benchmarks import inputs, peers, poses, simulated
from benchmarks.timing import placed
from detpost.base.arrays import to_numpy
from detpost.detections.masks import to_bitmaps

V8 = {"variant": "v8", "score_threshold": 0.25, "iou_threshold": 0.7, "max_detections": 300}
V8_EVAL = {**V8, "score_threshold": 0.001, "multi_label": True}
V8_PIPELINE = [
    {"yolo": V8},
    {"rescale": {"mode": "letterbox_center", "input_hw": simulated.YOLO_FRAME, "clip": True}},
    {"relabel": {"mapping": "coco80_to_91"}},
]
V8_MAPS = {
    "layout": "nchw",
    "strides": [8, 16, 32],
    "boxes": "head_{level}[:64]",
    "scores": "head_{level}[64:]",
    "box": "bins",
    "activation": "sigmoid",
    "iou_threshold": 0.7,
}
RPN_FPN = {
    "activation": "sigmoid",
    "pre_nms_top_n": 1000,
    "post_nms_top_n": 1000,
    "iou_threshold": 0.7,
    "min_size": 0.001,
}
BOX_HEAD = {"score_threshold": 0.05, "max_detections": 100}
LVIS = {"score_threshold": 0.0001, "max_detections": 300}


class Workload(NamedTuple):
    load: Callable
    """From the data folder, or None, to NumPy arrays."""
    bind: Callable
    """From those arrays, or tensors, to the call to time."""
    peers: dict[str, Callable] = {}
    elsewhere: str | None = None
    """A peer of other_environment.py."""
    check: Callable | None = None
    """Of a result and the input, where no peer gives the same result."""
    ties: bool = False
    """Most scores tie, so that only they, and not the boxes, can be compared with a peer's."""


def _binder(function, *names, **options):
    """Each name is an array's, or a pyramid's."""

    def bind(arrays):
        given = [arrays[n] if n in arrays else peers.levels(arrays, n) for n in names]
        return partial(function, *given, **options)

    return bind


def _simulated(network, images, common=dict):
    return lambda data: simulated.batch(network, images) | common()


def _v8_peers(options, **more):
    known = {"Ultralytics": peers.ultralytics_v8, "torchvision": peers.torchvision_v8}
    return {name: partial(peer, options=options, **more) for name, peer in known.items()}


def _v8(images, options):
    bind = _binder(detpost.yolo, "pred", **options)
    return Workload(_simulated(simulated.yolov8, images), bind, _v8_peers(options))


def _v8_pipeline(images):
    def sizes():
        return {"image_hw": np.float32([simulated.PHOTOGRAPH] * images)}

    return Workload(
        _simulated(simulated.yolov8, images, sizes),
        lambda arrays: partial(detpost.Pipeline(V8_PIPELINE), arrays),
        _v8_peers(V8, rescale=True),
    )


def _maps_call(arrays, **more):
    maps = {name: array for name, array in arrays.items() if name.startswith("head")}
    return partial(detpost.dense, maps, **V8_MAPS, **more)


def _same_rows(other):
    def check(result, arrays):
        expected = other(arrays, "cpu")()
        assert to_numpy(result.source_index).tolist() == expected.source_index.tolist()
        np.testing.assert_allclose(to_numpy(result.boxes), expected.boxes, atol=0.01)

    return check


def _v8_maps(images):
    def decoded(arrays, device):
        return partial(detpost.yolo, placed(arrays, device)["pred"], **V8)

    load = _simulated(simulated.yolov8_maps, images)
    return Workload(load, _maps_call, {"decoded": decoded}, check=_same_rows(decoded))


def _v8_int8(images):
    def load(data):
        maps = simulated.batch(simulated.yolov8_maps, images)
        return {n: np.int8((maps[n] * 8).round().clip(-128, 127)) for n in maps if n != "pred"}

    def as_floats(arrays, device):
        return _maps_call(placed({n: np.float32(a) / 8 for n, a in arrays.items()}, device))

    bind = partial(_maps_call, quantisation={f"head_{level}": [1 / 8, 0] for level in range(3)})
    return Workload(load, bind, {"float32": as_floats}, check=_same_rows(as_floats))


def _masks():
    def bind(arrays):
        extras = {"mask_coefficients": arrays["coefficients"], "input_window": arrays["windows"]}
        rows = arrays["boxes"], arrays["scores"], *[arrays["zeros"]] * 3
        found = detpost.Detections(*rows, np.arange(1), arrays["image_shape"], "image")
        return partial(detpost.masks, found.replace(row_extras=extras), arrays["prototypes"])

    def check(result, arrays):
        """The first few, against the definition. A pixel is a quarter of a cell."""
        logits = np.tensordot(arrays["coefficients"][:3], arrays["prototypes"][0], 1)
        y, x = np.mgrid[:480, :640] + 0.5
        for own, box, bitmap in zip(
            logits, arrays["boxes"], to_bitmaps(result.masks[:3], 480, 640), strict=False
        ):
            expected = (
                map_coordinates(own, [(y + 80) / 4 - 0.5, x / 4 - 0.5], order=1, mode="nearest") > 0
            )
            expected &= (box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3])
            assert (bitmap != expected).sum() <= 1

    known = {"Ultralytics": peers.ultralytics_masks}
    return Workload(lambda data: simulated.masks_100(), bind, known, check=check)


def _rpn_fpn(images):
    return Workload(
        _simulated(simulated.rpn_fpn, images, simulated.rpn_anchors),
        _binder(detpost.proposals, "scores", "deltas", "anchors", "image_shape", **RPN_FPN),
        {"torchvision": peers.torchvision_rpn},
    )


def _retinanet(images):
    return Workload(
        _simulated(simulated.retinanet, images, simulated.retinanet_anchors),
        _binder(detpost.retinanet, "scores", "deltas", "anchors", "image_shape"),
        {"torchvision": peers.torchvision_retinanet},
    )


def _box_head(classes, options):
    return Workload(
        _simulated(partial(simulated.box_head, classes=classes), 1),
        _binder(detpost.box_head, "scores", "deltas", "proposals", "image_shape", **options),
        {"torchvision": partial(peers.torchvision_box_head, **options)},
    )


FULL_SIZE = {
    "v8-1": _v8(1, V8),
    "v8-32": _v8(32, V8),
    "v8-eval-1": _v8(1, V8_EVAL),
    "v8-eval-32": _v8(32, V8_EVAL),
    "v8-pipeline-1": _v8_pipeline(1),
    "v8-pipeline-32": _v8_pipeline(32),
    "v8-maps-1": _v8_maps(1),
    "v8-maps-32": _v8_maps(32),
    "v8-int8-1": _v8_int8(1),
    "v8-int8-32": _v8_int8(32),
    "masks-100": _masks(),
    "rpn-fpn-1": _rpn_fpn(1),
    "rpn-fpn-8": _rpn_fpn(8),
    "retinanet-1": _retinanet(1),
    "retinanet-8": _retinanet(8),
    "box-head-1": _box_head(81, BOX_HEAD),
    "lvis-1": _box_head(1204, LVIS),
}


def _nms(load, *names):
    known = {
        "torchvision": peers.torchvision_nms,
        "lsnms": peers.lsnms_nms,
        "powerboxes": peers.powerboxes_nms,
        "ONNX Runtime": peers.onnxruntime_nms,
    }
    bind = _binder(detpost.nms, "boxes", "scores", iou_threshold=0.4)
    return Workload(load, bind, {name: known[name] for name in names or known})


def _proposals(images):
    return Workload(
        partial(inputs.rpn, images=images),
        _binder(detpost.proposals, "scores", "deltas", "anchors", "im_shape"),
        {"torchvision": peers.torchvision_proposals},
        "paddle",
    )


def _ssd(images):
    options = {"score_threshold": 0.1, "iou_threshold": 0.6, "max_detections": 100}
    return Workload(
        partial(inputs.ssd, images=images),
        _binder(detpost.ssd, "cls_prob", "loc_pred", "anchors", **options),
        {"torchvision": peers.torchvision_ssd},
        "mxnet",
        ties=True,
    )


def _yolo(images, threshold):
    options = {"score_threshold": threshold, "iou_threshold": 0.65, "max_detections": 100}
    return Workload(
        partial(inputs.yolox, images=images),
        _binder(detpost.yolo, "pred", variant="yolox", multi_label=True, **options),
        {"torchvision": partial(peers.torchvision_yolox, score_threshold=threshold)},
    )


def _rotated_iou(count, peer):
    def check(matrix, arrays):
        assert (matrix.diagonal() == 1).all() and (matrix == matrix.T).all()

    bind = _binder(detpost.iou, "boxes", "boxes", box_format="rotated")
    return Workload(partial(inputs.rotated_crowd, count=count), bind, peer, check=check)


def hough(load, peer=None, **options):
    bind = _binder(detpost.hough, *poses.INPUTS, **options)
    return Workload(load, bind, peer or {}, check=partial(poses.check, refine=options["refine"]))


def _posed(load, config, peers=None):
    def bind(arrays):
        read = {name: array for name, array in arrays.items() if name not in ("gt", "points")}
        return partial(detpost.Pipeline.from_yaml(config), read)

    return Workload(load, bind, peers or {}, check=poses.check_poses)


_OPENCV_PNP = {f"OpenCV {m}": partial(peers.opencv_pnp, method=m) for m in ("RANSAC", "USAC")}
# No other voting layer runs on a CPU, so the yardstick is reading the vertex map once.
_READING = {"NumPy's sum": lambda arrays, device: partial(np.sum, arrays["vertex_map"])}

SMALL = {
    "nms-2k": _nms(partial(inputs.crowd, count=1599)),
    "nms-8k": _nms(partial(inputs.crowd, count=8345)),
    "nms-60k": _nms(partial(inputs.crowd, count=59500)),
    "nms-250k": _nms(partial(inputs.tiled_crowd, tiles=30), "torchvision", "lsnms", "powerboxes"),
    "nms-1m": _nms(partial(inputs.tiled_crowd, tiles=120), "lsnms"),
    "proposals-1": _proposals(1),
    "proposals-16": _proposals(16),
    "ssd-1": _ssd(1),
    "ssd-32": _ssd(32),
    "yolo-1": _yolo(1, 0.25),
    "yolo-16": _yolo(16, 0.25),
    "yolo-eval-16": _yolo(16, 0.001),
    "rotated-iou-8k": _rotated_iou(None, {}),
    "rotated-iou-2k": _rotated_iou(2000, {"powerboxes": peers.powerboxes_rotated_iou}),
    "rotated-nms": Workload(
        inputs.rotated_crowd,
        _binder(detpost.nms, "boxes", "scores", iou_threshold=0.4, box_format="rotated"),
        {"powerboxes": peers.powerboxes_nms, "OpenCV": peers.opencv_rotated_nms},
    ),
    "hough-1": hough(poses.photographed, skip_pixels=1, refine=False),
    "hough-10": hough(poses.photographed, _READING, skip_pixels=10, refine=False),
    "hough-refine": hough(poses.photographed, skip_pixels=10, refine=True),
    "pvnet": _posed(poses.directions, "pvnet"),
    "dense-pnp": _posed(poses.coordinates, "dense_pnp", _OPENCV_PNP),
}
"""Real outputs of small networks. The vertex and coordinate maps are simulated."""

WORKLOADS = FULL_SIZE | SMALL
