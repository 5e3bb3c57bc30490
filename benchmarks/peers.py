"""Other libraries on the same workloads.

Each function takes NumPy arrays and a device, does its set-up, and returns the call to time. It
raises ImportError if its library is missing. NMS calls return indices; heads return, for each
image, boxes, scores and perhaps labels, apart or as the columns of one table.
"""

import math
import os
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.simulated import FRAME, PHOTOGRAPH, YOLO_FRAME
from detpost.ops.transforms.relabel import COCO_IDS

ON_THE_GPU = "torchvision", "Ultralytics", "decoded", "float32"


def levels(arrays, name):
    return [array for key, array in arrays.items() if key.startswith(f"{name}_")]


def _tensors(arrays, device):
    import torch

    torch.set_num_threads(1)
    return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}


def torchvision_nms(arrays, device):
    from torchvision import ops

    t = _tensors(arrays, device)
    return lambda: ops.nms(t["boxes"], t["scores"], 0.4)


def lsnms_nms(arrays, device):
    import lsnms

    boxes = arrays["boxes"] - arrays["boxes"].min()  # it refuses negative coordinates
    return lambda: lsnms.nms(boxes, arrays["scores"], 0.4, score_threshold=0.0)


def powerboxes_nms(arrays, device):
    import powerboxes

    rotated = arrays["boxes"].shape[1] == 5
    nms = powerboxes.rtree_rotated_nms if rotated else powerboxes.rtree_nms
    boxes, scores = (
        arrays["boxes"].astype(float if rotated else "f4"),
        arrays["scores"].astype(float),
    )
    return lambda: nms(boxes, scores, 0.4, 0.0)


def onnxruntime_nms(arrays, device):
    import onnxruntime
    from onnx import TensorProto, helper

    feed = {
        "boxes": arrays["boxes"][None],
        "scores": arrays["scores"][None, None],
        "cap": np.array([len(arrays["scores"])]),
        "iou": np.float32([0.4]),
    }
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feed.items()}
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", list(feed), ["kept"])],
        "nms",
        [helper.make_tensor_value_info(name, types[name], None) for name in feed],
        [helper.make_tensor_value_info("kept", TensorProto.INT64, None)],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 11)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda: session.run(None, feed)[0][:, 2]


def opencv_rotated_nms(arrays, device):
    import cv2

    cv2.setNumThreads(1)
    boxes = [((x, y), (w, h), angle) for x, y, w, h, angle in arrays["boxes"].tolist()]
    scores = arrays["scores"].tolist()
    return lambda: cv2.dnn.NMSBoxesRotated(boxes, scores, 0.0, 0.4)


def opencv_pnp(arrays, device, method):
    import cv2

    cv2.setNumThreads(1)
    labels, camera = arrays["label_map"][0], arrays["intrinsics"][0]

    def pose(label):
        y, x = np.nonzero(labels == label)
        points, pixels = arrays["coordinate_map"][0, y, x], np.float32(np.c_[x, y])
        if method == "USAC":
            settings = cv2.UsacParams()
            settings.threshold = 8
            return cv2.solvePnPRansac(points, pixels, camera.copy(), None, params=settings)
        return cv2.solvePnPRansac(points, pixels, camera, None)

    return lambda: [pose(label) for label in np.flatnonzero(np.bincount(labels.ravel()))[1:]]


def powerboxes_rotated_iou(arrays, device):
    import powerboxes

    boxes = arrays["boxes"].astype(float)
    return lambda: powerboxes.rotated_iou_distance(boxes, boxes)


def _decode(anchors, deltas):
    import torch

    sizes = anchors[..., 2:] - anchors[..., :2]
    centres = anchors[..., :2] + sizes * (0.5 + deltas[..., :2])
    halves = deltas[..., 2:].clamp(max=math.log(1000 / 16)).exp() * sizes / 2
    return torch.cat([centres - halves, centres + halves], -1)


def torchvision_proposals(arrays, device):
    from torchvision import ops

    t = _tensors(arrays, device)
    shapes = arrays["im_shape"].tolist()

    def call():
        scores = t["scores"].permute(0, 2, 3, 1).flatten(1)
        deltas = t["deltas"].permute(0, 2, 3, 1).reshape(len(scores), -1, 4)
        scores, rows = scores.topk(6000)
        boxes = _decode(
            t["anchors"].view(-1, 4)[rows], deltas.gather(1, rows[..., None].expand(-1, -1, 4))
        )
        results = []
        for image_boxes, image_scores, shape in zip(boxes, scores, shapes, strict=True):
            clipped = ops.clip_boxes_to_image(image_boxes, shape)
            large = ops.remove_small_boxes(clipped, 1)
            kept = large[ops.nms(clipped[large], image_scores[large], 0.7)[:1000]]
            results.append((clipped[kept], image_scores[kept]))
        return results

    return call


def torchvision_ssd(arrays, device):
    from torchvision import ops

    t = _tensors({**arrays, "variances": np.float32([0.1, 0.1, 0.2, 0.2])}, device)

    def call():
        scores, labels = t["cls_prob"][:, 1:].max(1)
        deltas = t["loc_pred"].view(len(scores), -1, 4) * t["variances"]
        results = []
        for box, score, label in zip(
            _decode(t["anchors"], deltas).clamp(0, 1), scores, labels, strict=True
        ):
            rows = (score >= 0.1).nonzero()[:, 0]
            kept = rows[ops.batched_nms(box[rows], score[rows], label[rows], 0.6)[:100]]
            results.append((box[kept], score[kept], label[kept]))
        return results

    return call


def torchvision_yolox(arrays, device, score_threshold):
    import torch
    from torchvision import ops

    cells = [(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)]
    t = _tensors({**arrays, "cells": np.float32(cells)}, device)

    def call():
        pred, cell, stride = t["pred"], t["cells"][:, :2], t["cells"][:, 2:]
        centres, halves = (pred[..., :2] + cell) * stride, pred[..., 2:4].exp() * stride / 2
        boxes = torch.cat([centres - halves, centres + halves], -1)
        results = []
        for box, table in zip(boxes, pred[..., 4:5] * pred[..., 5:], strict=True):
            rows, labels = (table >= score_threshold).nonzero(as_tuple=True)
            box, scores = box[rows], table[rows, labels]
            kept = ops.batched_nms(box, scores, labels, 0.65)[:100]
            results.append((box[kept], scores[kept], labels[kept]))
        return results

    return call


def torchvision_v8(arrays, device, options, rescale=False):
    import torch
    from torchvision import ops

    t = _tensors({**arrays, "ids": np.int64(COCO_IDS)}, device)
    gain = min(a / b for a, b in zip(YOLO_FRAME, PHOTOGRAPH, strict=True))
    margins = [(a - b * gain) / 2 for a, b in zip(YOLO_FRAME, PHOTOGRAPH, strict=True)]
    padding = torch.tensor(margins[::-1] * 2, device=device)

    def one_image(pred):
        if options.get("multi_label"):
            labels, rows = (pred[4:] >= options["score_threshold"]).nonzero(as_tuple=True)
            scores = pred[4:][labels, rows]
        else:
            rows = (pred[4:].amax(0) >= options["score_threshold"]).nonzero()[:, 0]
            scores, labels = pred[4:, rows].max(0)
        centres, halves = pred[:2, rows].T, pred[2:4, rows].T / 2
        boxes = torch.cat([centres - halves, centres + halves], 1)
        kept = ops.batched_nms(boxes, scores, labels, options["iou_threshold"])
        kept = kept[: options["max_detections"]]
        boxes, labels = boxes[kept], labels[kept]
        if rescale:
            boxes = ops.clip_boxes_to_image((boxes - padding) / gain, PHOTOGRAPH)
            labels = t["ids"][labels]
        return boxes, scores[kept], labels

    return lambda: [one_image(pred) for pred in t["pred"]]


def ultralytics_v8(arrays, device, options, rescale=False):
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    import torchvision  # noqa: F401  Ultralytics is faster with it.
    from ultralytics.utils.nms import non_max_suppression
    from ultralytics.utils.ops import scale_boxes

    t = _tensors({**arrays, "ids": np.float32(COCO_IDS)}, device)

    def call():
        results = non_max_suppression(
            t["pred"],
            options["score_threshold"],
            options["iou_threshold"],
            multi_label=options.get("multi_label", False),
            max_det=options["max_detections"],
            max_time_img=1000,  # or a slow machine would leave images out
        )
        for rows in results if rescale else ():
            rows[:, :4] = scale_boxes(YOLO_FRAME, rows[:, :4], PHOTOGRAPH)
            rows[:, 5] = t["ids"][rows[:, 5].long()]
        return results

    return call


def ultralytics_masks(arrays, device):
    """On the CPU, pycocotools then makes the run lengths. On the GPU, the masks stay bitmaps."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics.utils.ops import process_mask_native

    t = _tensors(arrays, device)
    call = partial(
        process_mask_native, t["prototypes"][0], t["coefficients"], t["boxes"], (480, 640)
    )
    if device != "cpu":
        return call
    from pycocotools.mask import encode

    return lambda: encode(np.asfortranarray(call().byte().numpy().transpose(1, 2, 0)))


# The next three run the post-processing methods of torchvision's own models.


def torchvision_rpn(arrays, device):
    import torch
    from torchvision.models.detection import rpn

    t, cap = _tensors(arrays, device), {"testing": 1000}
    model = rpn.RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, cap, cap, 0.7).eval()
    scores, deltas, images = levels(t, "scores"), levels(t, "deltas"), len(t["image_shape"])
    anchors = torch.cat([level.view(-1, 4) for level in levels(t, "anchors")])
    sizes = [level[0].numel() for level in scores]

    def call():
        logits, rows = rpn.concat_box_prediction_layers(scores, deltas)
        boxes = model.box_coder.decode(rows, [anchors] * images).view(images, -1, 4)
        columns = model.filter_proposals(boxes, logits, [FRAME] * images, sizes)
        return list(zip(*columns, strict=True))

    return call


def torchvision_retinanet(arrays, device):
    from torchvision.models.detection import RetinaNet
    from torchvision.models.detection._utils import BoxCoder

    t, images = _tensors(arrays, device), len(arrays["image_shape"])
    model = SimpleNamespace(
        score_thresh=0.05,
        topk_candidates=1000,
        nms_thresh=0.5,
        detections_per_img=300,
        box_coder=BoxCoder((1.0, 1.0, 1.0, 1.0)),
    )
    # Its head turns the maps into rows, so that is not timed.
    tables = {
        key: [level.permute(0, 2, 3, 1).reshape(images, -1, width) for level in levels(t, name)]
        for key, name, width in [("cls_logits", "scores", 80), ("bbox_regression", "deltas", 4)]
    }
    anchors = [[level.view(-1, 4) for level in levels(t, "anchors")]] * images

    def call():
        results = RetinaNet.postprocess_detections(model, tables, anchors, [FRAME] * images)
        return [(image["boxes"], image["scores"], image["labels"]) for image in results]

    return call


def torchvision_box_head(arrays, device, score_threshold, max_detections):
    from torchvision.models.detection.roi_heads import RoIHeads

    t, for_training = _tensors(arrays, device), (0.5, 0.5, 512, 0.25)
    model = RoIHeads(None, None, None, *for_training, None, score_threshold, 0.5, max_detections)
    given = t["scores"].flatten(0, 1), t["deltas"].flatten(0, 1), list(t["proposals"])
    shapes = [FRAME] * len(t["proposals"])
    return lambda: list(zip(*model.postprocess_detections(*given, shapes), strict=True))
