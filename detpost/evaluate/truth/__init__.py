"""Ground truth in the formats that data sets come in."""

from detpost.evaluate.truth.classes import read_classes
from detpost.evaluate.truth.finding import TRUTH_FORMATS, read_truth, truth_files
from detpost.evaluate.truth.truth import Truth

__all__ = ["TRUTH_FORMATS", "Truth", "read_classes", "read_truth", "truth_files"]
