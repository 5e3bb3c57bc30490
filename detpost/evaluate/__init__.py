"""Scoring results against ground truth, comparing two results, and sweeping options."""

from detpost.evaluate.analysis.bootstrap import paired_difference
from detpost.evaluate.analysis.confusion import confusion_matrix
from detpost.evaluate.analysis.errors import analyse_errors
from detpost.evaluate.difference.compare import Difference, diff
from detpost.evaluate.evaluation import evaluate
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.training import Evaluator
from detpost.evaluate.truth import Truth, read_classes, read_truth
from detpost.evaluate.truth.models import read_models

__all__ = [
    "Difference",
    "Evaluator",
    "Score",
    "Truth",
    "analyse_errors",
    "confusion_matrix",
    "diff",
    "evaluate",
    "paired_difference",
    "read_classes",
    "read_models",
    "read_truth",
]
