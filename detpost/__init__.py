"""Detection post-processing with one answer on the CPU and the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from detpost.base.errors import ConfigError, DetpostError, DetpostWarning, DeviceError, InputError
from detpost.base.stage_list import STAGES

if TYPE_CHECKING:
    from detpost import compat
    from detpost._calls import *  # noqa: F403
    from detpost.backend import set_threads
    from detpost.detections import Detections, PaddedDetections, PaddedPoses, concatenate, load
    from detpost.dumping import dump
    from detpost.formats.inputs import read
    from detpost.formats.outputs import write
    from detpost.jobs import draw, run, sweep
    from detpost.ops.suppression.explain import Explanation
    from detpost.pipeline import Pipeline

__version__ = "0.1.0"

# Each name is imported on first use, so that a command pays only for what it runs. A stage's
# function is in the module that the registry names for the stage.
_HOMES = {
    "Detections": "detections",
    "PaddedDetections": "detections",
    "PaddedPoses": "detections",
    "Pipeline": "pipeline",
    "dense_pnp": "ops.poses.pnp",
    "dump": "dumping",
    "load": "detections",
    "concatenate": "detections",
    "run": "jobs",
    "sweep": "jobs",
    "draw": "jobs",
    "read": "formats.inputs",
    "write": "formats.outputs",
    "set_threads": "backend",
    "suppress": "ops.suppression.nms",
    "explain": "ops.suppression.explain",
    "Explanation": "ops.suppression.explain",
    "iou": "ops.iou",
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
    "PaddedPoses",
    "Pipeline",
    "box_head",
    "compat",
    "concatenate",
    "correct_depth",
    "dense",
    "dense_pnp",
    "detr",
    "draw",
    "dump",
    "end_to_end",
    "explain",
    "fcos",
    "filter",
    "fuse",
    "georeference",
    "hough",
    "iou",
    "keypoint_nms",
    "keypoint_voting",
    "keypoints",
    "load",
    "mask_nms",
    "masks",
    "matrix_nms",
    "merge_tiles",
    "nms",
    "pnp",
    "proposals",
    "read",
    "relabel",
    "rescale",
    "retinanet",
    "run",
    "set_threads",
    "soft_nms",
    "ssd",
    "suppress",
    "sweep",
    "weighted_nms",
    "write",
    "yolo",
]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "compat":
            return import_module("detpost.compat")
        if name not in __all__:
            raise AttributeError(f"module 'detpost' has no attribute {name!r}")
        home = f"detpost.{_HOMES[name]}" if name in _HOMES else STAGES[name].partition(":")[0]
        value = globals()[name] = getattr(import_module(home), name)
        if home.startswith("detpost.ops.") and not isinstance(value, type):
            import_module("detpost.pipeline.signatures").document(name, value)
        return value
