"""Detection post-processing with one answer on the CPU and the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from detpost.errors import ConfigError, DetpostError, DetpostWarning, DeviceError, InputError

if TYPE_CHECKING:
    from detpost import compat
    from detpost.backend import set_threads
    from detpost.detections import Detections, PaddedDetections, load
    from detpost.dumping import dump
    from detpost.ops.box_head import box_head
    from detpost.ops.detr import detr
    from detpost.ops.explain import Explanation, explain
    from detpost.ops.fcos import fcos
    from detpost.ops.filter import filter
    from detpost.ops.fuse import fuse
    from detpost.ops.hough import hough
    from detpost.ops.iou import iou
    from detpost.ops.matrix_nms import matrix_nms
    from detpost.ops.merge_tiles import merge_tiles
    from detpost.ops.nms import nms, suppress
    from detpost.ops.proposals import proposals
    from detpost.ops.retinanet import retinanet
    from detpost.ops.soft_nms import soft_nms
    from detpost.ops.ssd import ssd
    from detpost.ops.yolo import yolo
    from detpost.pipeline import Pipeline

__version__ = "0.1.0"

# Each name is imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "Detections": "detections",
    "PaddedDetections": "detections",
    "Pipeline": "pipeline",
    "dump": "dumping",
    "load": "detections",
    "hough": "ops.hough",
    "set_threads": "backend",
    "nms": "ops.nms",
    "suppress": "ops.nms",
    "soft_nms": "ops.soft_nms",
    "matrix_nms": "ops.matrix_nms",
    "fuse": "ops.fuse",
    "merge_tiles": "ops.merge_tiles",
    "explain": "ops.explain",
    "Explanation": "ops.explain",
    "iou": "ops.iou",
    "proposals": "ops.proposals",
    "ssd": "ops.ssd",
    "yolo": "ops.yolo",
    "retinanet": "ops.retinanet",
    "fcos": "ops.fcos",
    "box_head": "ops.box_head",
    "detr": "ops.detr",
    "filter": "ops.filter",
}

__all__ = [
    "ConfigError",
    "Detections",
    "DetpostError",
    "DetpostWarning",
    "DeviceError",
    "Explanation",
    "InputError",
    "PaddedDetections",
    "Pipeline",
    "box_head",
    "compat",
    "detr",
    "dump",
    "explain",
    "fcos",
    "filter",
    "fuse",
    "hough",
    "iou",
    "load",
    "matrix_nms",
    "merge_tiles",
    "nms",
    "proposals",
    "retinanet",
    "set_threads",
    "soft_nms",
    "ssd",
    "suppress",
    "yolo",
]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "compat":
            return import_module("detpost.compat")
        if name not in _HOMES:
            raise AttributeError(f"module 'detpost' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"detpost.{_HOMES[name]}"), name)
        return value
