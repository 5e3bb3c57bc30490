"""From a result and its ground truth to a score."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import FilePath
from detpost.batch.results import load_results
from detpost.detections import Detections
from detpost.detections.images import Images
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth import Truth, read_truth
from detpost.evaluate.truth.objects import truth_of


def evaluate(
    found: Detections | FilePath,
    truth: Truth | Detections | FilePath,
    *,
    models: Mapping[int, Array] | FilePath | None = None,
    **options: Any,
) -> Score:
    """Score a result. `options` are those of `Criteria`; `models` maps labels to points in metres.

    A path is a file, a folder or a glob, as the command takes them. Every image of the truth
    counts, unless `listed_images_only` is set. An image or label that the truth does not have is
    an InputError. Equal scores are ranked by image id, then by row.
    """
    accumulator = Accumulator(as_truth(truth), models=models, **options)
    accumulator.update(as_result(found))
    return accumulator.compute()


def as_truth(truth: Truth | Detections | FilePath, images: Images | None = None) -> Truth:
    """`images` are for truth that is yet to be read, as in `read_truth`."""
    if isinstance(truth, str | PathLike):
        return read_truth(truth, images=images)
    if isinstance(truth, Detections):
        return truth_of(truth.numpy(), "detections")
    if not isinstance(truth, Truth):
        raise InputError(
            f"truth must be a Truth, Detections or a path; got {type(truth).__name__}."
        )
    return truth


def as_result(result: Detections | FilePath) -> Detections:
    if isinstance(result, str | PathLike):
        return load_results([fspath(result)], None, strict=False)
    if not isinstance(result, Detections):
        raise InputError(
            f"a result must be Detections or a path; got {type(result).__name__}. An Evaluator "
            "takes torchvision's dictionaries."
        )
    return result
