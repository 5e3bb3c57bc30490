"""The one result type, and its .npz file."""

from detpost.base.files import atomic_output, reading
from detpost.detections.concatenation import concatenate
from detpost.detections.ragged import Ragged
from detpost.detections.result import Detections, PaddedDetections, PaddedPoses, load
from detpost.detections.schema import is_result

__all__ = [
    "Detections",
    "PaddedDetections",
    "PaddedPoses",
    "Ragged",
    "atomic_output",
    "concatenate",
    "is_result",
    "load",
    "reading",
]
