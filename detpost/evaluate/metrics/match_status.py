"""What became of each detection and each true object, for showing the mistakes."""

from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.detections import Detections
from detpost.evaluate.align import align
from detpost.evaluate.metrics import protocols
from detpost.evaluate.metrics.matching import Comparison, outcomes
from detpost.evaluate.metrics.poses import AUC_LIMIT, PoseScore
from detpost.evaluate.metrics.protocols import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE
from detpost.evaluate.truth import Truth

FALSE_NEGATIVE = 3


class MatchStatus(NamedTuple):
    found: Detections
    truth: Truth
    """Both on the images that the result lists."""
    detections: Array
    """TRUE_POSITIVE, FALSE_POSITIVE or IGNORED for each row of `found`."""
    objects: Array
    """TRUE_POSITIVE, FALSE_NEGATIVE or IGNORED for each true object."""


def judge(
    detections: Detections,
    truth: Truth,
    *,
    iou_threshold: float = 0.5,
    class_agnostic: bool = False,
) -> MatchStatus:
    """Boxes are matched by the rules of the truth's metric. A pose is a hit within 0.1 m."""
    poses = truth.metric == "pose"
    detections, truth = align(
        detections,
        truth,
        poses=poses,
        listed_images_only=True,
        class_agnostic=class_agnostic,
        id_pattern=None,
    )
    if poses:
        score = PoseScore(detections, truth, None)
        near = score.distances["translation"] <= AUC_LIMIT
        status = np.full(len(detections), FALSE_POSITIVE)
        status[score.estimates[near]] = TRUE_POSITIVE
        return MatchStatus(detections, truth, status, np.where(near, TRUE_POSITIVE, FALSE_NEGATIVE))
    protocol = protocols.coco().at(iou_threshold)
    if truth.metric in ("voc", "dota"):
        protocol = protocols.pascal(truth.metric, iou_threshold, None)
    elif truth.metric == "lvis":
        protocol = protocol._replace(federated=True)
    comparison = Comparison(detections, truth, protocol)
    matches, truth = comparison.matches, comparison.truth
    taken = np.isin(np.arange(len(truth.objects)), matches.object)
    objects = np.where(
        comparison.true_rows.flags & 1, IGNORED, np.where(taken, TRUE_POSITIVE, FALSE_NEGATIVE)
    )
    return MatchStatus(detections, truth, outcomes(matches.true_positive, matches.ignored), objects)
