"""What became of each detection and each true object, for showing the mistakes."""

from typing import NamedTuple

import numpy as np

from detpost.backend.arrays import Array
from detpost.detections import Detections
from detpost.evaluate import protocols
from detpost.evaluate.align import align
from detpost.evaluate.boxes import BoxScore
from detpost.evaluate.poses import AUC_LIMIT, PoseScore
from detpost.evaluate.precision import FALSE_ALARM, HIT, IGNORED
from detpost.evaluate.truth import Truth

MISS = 3


class Verdicts(NamedTuple):
    found: Detections
    truth: Truth
    """Both on the images that the result lists."""
    detections: Array
    """HIT, FALSE_ALARM or IGNORED for each row of `found`."""
    objects: Array
    """HIT, MISS or IGNORED for each true object."""


def judge(
    found: Detections,
    truth: Truth,
    *,
    iou_threshold: float = 0.5,
    class_agnostic: bool = False,
    id_pattern: str | None = None,
) -> Verdicts:
    """Boxes are matched by the rules of the truth's metric. A pose is a hit within 0.1 m."""
    poses = truth.metric == "pose"
    found, truth = align(
        found,
        truth,
        poses=poses,
        listed_images_only=True,
        class_agnostic=class_agnostic,
        id_pattern=id_pattern,
    )
    if poses:
        score = PoseScore(found, truth, None)
        near = score.distances["translation"] <= AUC_LIMIT
        outcomes = np.full(len(found), FALSE_ALARM)
        outcomes[score.estimates[near]] = HIT
        return Verdicts(found, truth, outcomes, np.where(near, HIT, MISS))
    protocol = protocols.pascal(truth.metric, iou_threshold, None)
    if truth.metric == "coco":
        protocol = protocols.coco(None)._replace(thresholds=np.array([iou_threshold]))
    matches = BoxScore(found, truth, protocol).matches()
    fates = np.where(matches.counts, np.where(matches.taken[0], HIT, MISS), IGNORED)
    return Verdicts(found, truth, matches.outcomes[0], fates)
