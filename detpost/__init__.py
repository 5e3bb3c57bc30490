"""Detection post-processing with one answer on the CPU and the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from detpost.base.errors import ConfigError, DetpostError, DetpostWarning, DeviceError, InputError

if TYPE_CHECKING:
    from detpost import compat
    from detpost.backend import set_threads
    from detpost.detections import Detections, PaddedDetections, load
    from detpost.dumping import dump
    from detpost.ops.heads.box_head import box_head
    from detpost.ops.heads.detr import detr
    from detpost.ops.heads.end_to_end import end_to_end
    from detpost.ops.heads.fcos import fcos
    from detpost.ops.heads.proposals import proposals
    from detpost.ops.heads.retinanet import retinanet
    from detpost.ops.heads.ssd import ssd
    from detpost.ops.heads.yolo import yolo
    from detpost.ops.iou import iou
    from detpost.ops.poses.hough import hough
    from detpost.ops.suppression.decay import matrix_nms, soft_nms
    from detpost.ops.suppression.explain import Explanation, explain
    from detpost.ops.suppression.fuse import fuse
    from detpost.ops.suppression.merge_tiles import merge_tiles
    from detpost.ops.suppression.nms import nms, suppress
    from detpost.ops.transforms.filter import filter
    from detpost.pipeline import Pipeline

__version__ = "0.1.0"

# Each name is imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "Detections": "detections",
    "PaddedDetections": "detections",
    "Pipeline": "pipeline",
    "dump": "dumping",
    "load": "detections",
    "hough": "ops.poses.hough",
    "set_threads": "backend",
    "nms": "ops.suppression.nms",
    "suppress": "ops.suppression.nms",
    "soft_nms": "ops.suppression.decay",
    "matrix_nms": "ops.suppression.decay",
    "fuse": "ops.suppression.fuse",
    "merge_tiles": "ops.suppression.merge_tiles",
    "explain": "ops.suppression.explain",
    "Explanation": "ops.suppression.explain",
    "iou": "ops.iou",
    "proposals": "ops.heads.proposals",
    "ssd": "ops.heads.ssd",
    "yolo": "ops.heads.yolo",
    "retinanet": "ops.heads.retinanet",
    "fcos": "ops.heads.fcos",
    "box_head": "ops.heads.box_head",
    "detr": "ops.heads.detr",
    "end_to_end": "ops.heads.end_to_end",
    "filter": "ops.transforms.filter",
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
    "end_to_end",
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
