"""Detection post-processing with one answer on the CPU and the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from detpost.errors import ConfigError, DetpostError, DetpostWarning, DeviceError, InputError

if TYPE_CHECKING:
    from detpost.backend import set_threads
    from detpost.detections import Detections, PaddedDetections, load
    from detpost.ops.hough import hough
    from detpost.pipeline import Pipeline

__version__ = "0.1.0"

# Each name is imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "Detections": "detections",
    "PaddedDetections": "detections",
    "Pipeline": "pipeline",
    "load": "detections",
    "hough": "ops.hough",
    "set_threads": "backend",
}

__all__ = [
    "ConfigError",
    "Detections",
    "DetpostError",
    "DetpostWarning",
    "DeviceError",
    "InputError",
    "PaddedDetections",
    "Pipeline",
    "hough",
    "load",
    "set_threads",
]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'detpost' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"detpost.{_HOMES[name]}"), name)
        return value
