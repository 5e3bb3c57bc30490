"""Detection post-processing with one answer on the CPU and the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from detpost.base.errors import ConfigError as ConfigError
from detpost.base.errors import DetpostError as DetpostError
from detpost.base.errors import DetpostWarning as DetpostWarning
from detpost.base.errors import DeviceError as DeviceError
from detpost.base.errors import InputError as InputError
from detpost.base.stage_list import STAGES

if TYPE_CHECKING:
    from detpost import compat as compat
    from detpost._calls import *  # noqa: F403
    from detpost.backend import set_threads as set_threads
    from detpost.detections import Detections as Detections
    from detpost.detections import PaddedDetections as PaddedDetections
    from detpost.detections import PaddedPoses as PaddedPoses
    from detpost.detections import concatenate as concatenate
    from detpost.detections import load as load
    from detpost.dumping import dump as dump
    from detpost.formats.inputs import read as read
    from detpost.formats.outputs import write as write
    from detpost.jobs import draw as draw
    from detpost.jobs import run as run
    from detpost.jobs import sweep as sweep
    from detpost.ops.suppression.explain import Explanation as Explanation
    from detpost.pipeline import Pipeline as Pipeline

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

_ERRORS = ("ConfigError", "DetpostError", "DetpostWarning", "DeviceError", "InputError")

if not TYPE_CHECKING:  # Type checkers go by the imports above.
    __all__ = sorted([*_ERRORS, *_HOMES, *STAGES, "compat"])

    def __dir__() -> list[str]:
        return list(__all__)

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
