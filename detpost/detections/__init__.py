"""The one result type, and its .npz file."""

from detpost.base.files import atomic_output, reading
from detpost.detections.concatenation import concatenate
from detpost.detections.result import Detections, PaddedDetections
from detpost.detections.result_file import load
from detpost.detections.schema import is_result

__all__ = [
    "Detections",
    "PaddedDetections",
    "atomic_output",
    "concatenate",
    "is_result",
    "load",
    "reading",
]
