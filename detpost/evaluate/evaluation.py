"""From a result and its ground truth to a score."""

from collections.abc import Mapping
from typing import Any

from detpost.base.arrays import Array
from detpost.base.errors import warn
from detpost.base.options import Choice, Flag, Integer, Number, Options, Text, option
from detpost.detections import Detections
from detpost.evaluate.align import align
from detpost.evaluate.metrics import bop, protocols
from detpost.evaluate.metrics.boxes import BoxScore
from detpost.evaluate.metrics.poses import PoseScore
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth import Truth


class Criteria(Options):
    name = "eval"

    metric: str | None = option(
        None,
        Choice("coco", "voc", "dota", "proposals", "pose", "bop"),
        "Default: the one that is usual for the truth's format.",
    )
    listed_images_only: bool = option(
        False, Flag(), "Score only the images that the results list, not all of the truth's."
    )
    class_agnostic: bool = option(False, Flag(), "Treat all labels as one class.")
    max_detections: int | None = option(
        None,
        Integer(1),
        "Detections that count in each image and class. Default: 100 for coco, else all.",
    )
    iou_threshold: float = option(
        0.5, Number(0, 1, above=True), "The IoU that a hit must exceed, for voc and dota."
    )
    id_pattern: str | None = option(
        None, Text(), "A regex that picks the id out of an image's name."
    )

    def metric_for(self, truth: Truth) -> str:
        metric = self.metric or truth.metric
        users = {"iou_threshold": ("voc", "dota"), "max_detections": ("coco", "voc", "dota")}
        for key, metrics in users.items():
            if self.given.get(key) is not None and metric not in metrics:
                raise self.config_error(
                    key, f"{key} is for the metrics {', '.join(metrics)}, not {metric}."
                )
        if self.class_agnostic and metric in ("pose", "bop"):
            raise self.config_error("class_agnostic", "poses cannot be compared across classes.")
        return metric


def evaluate(
    found: Detections, truth: Truth, *, models: Mapping[int, Array] | None = None, **options: Any
) -> Score:
    """Score a result. `options` are those of `Criteria`; `models` maps labels to points in metres.

    Every image of the truth counts, unless `listed_images_only` is set. An image or label that
    the truth does not have is an InputError. Equal scores are ranked by image id, then by row.
    """
    criteria = Criteria(**options)
    metric = criteria.metric_for(truth)
    if metric == "bop":
        return bop.score(found, truth, criteria.listed_images_only, criteria.id_pattern)
    found, truth = align(
        found,
        truth,
        poses=metric == "pose",
        listed_images_only=criteria.listed_images_only,
        class_agnostic=criteria.class_agnostic or metric == "proposals",
        id_pattern=criteria.id_pattern,
    )
    if metric == "coco":
        return BoxScore(found, truth, protocols.coco(criteria.max_detections or 100))
    if metric == "proposals":
        return BoxScore(found, truth, protocols.proposals())
    if metric != "pose":
        protocol = protocols.pascal(metric, criteria.iou_threshold, criteria.max_detections)
        return BoxScore(found, truth, protocol)

    bop.warn_of_other_objects(truth)
    if not (found.has_rotation and truth.objects.has_rotation):
        warn("no rotation was estimated, so only the translation is scored.")
    elif models is None:
        warn("ADD and ADD-S need the objects' points: pass --models.")
    return PoseScore(found, truth, models)
