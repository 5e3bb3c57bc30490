"""The one result type, and its .npz file."""

from detpost.detections.result import Detections, PaddedDetections

__all__ = ["Detections", "PaddedDetections"]
