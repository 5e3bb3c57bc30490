"""Scoring results against ground truth, and comparing two results."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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

# Imported on first use, since a command needs few of them.
_HOMES = {
    "analysis.bootstrap": ("paired_difference",),
    "analysis.confusion": ("confusion_matrix",),
    "analysis.errors": ("analyse_errors",),
    "difference.compare": ("Difference", "diff"),
    "evaluation": ("evaluate",),
    "metrics.scoring": ("Score",),
    "training": ("Evaluator",),
    "truth": ("Truth", "read_classes", "read_truth"),
    "truth.models": ("read_models",),
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
