"""Other libraries on the same workloads.

Each function takes NumPy arrays and a device, does its set-up, and returns the call to time. It
raises ImportError if its library is missing. NMS calls return indices; heads return boxes and
scores for each image.
"""

import math

import numpy as np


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
