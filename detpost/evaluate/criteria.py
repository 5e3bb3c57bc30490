"""The options of an evaluation."""

from detpost.base.options import Choice, Flag, Integer, Number, Options, Text, option
from detpost.evaluate.metrics import protocols
from detpost.evaluate.truth import Truth

_METRICS_OF_OPTIONS = {
    "iou_threshold": ("voc", "dota"),
    "max_detections": ("coco", "voc", "dota"),
    "one_based_truth": ("voc",),
}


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
        0.5,
        Number(0, 1, above=True),
        "The IoU to reach for voc, or to exceed for dota.",
    )
    one_based_truth: bool = option(
        False,
        Flag(),
        "For voc: true pixels count from 1, so add 1 to the results' x1 and y1.",
    )
    id_pattern: str | None = option(
        None, Text(), "A regex that picks the id out of an image's name."
    )

    def metric_for(self, truth: Truth) -> str:
        metric = self.metric or truth.metric
        for key, metrics in _METRICS_OF_OPTIONS.items():
            if self.given.get(key) and metric not in metrics:
                raise self.config_error(
                    key, f"{key} is for the metrics {', '.join(metrics)}, not {metric}."
                )
        if self.class_agnostic and metric in ("pose", "bop"):
            raise self.config_error("class_agnostic", "poses cannot be compared across classes.")
        return metric

    def protocol(self, metric: str) -> protocols.Protocol | None:
        """None for a metric that is not scored from match records."""
        if metric in ("voc", "dota"):
            return protocols.pascal(
                metric, self.iou_threshold, self.max_detections, self.one_based_truth
            )
        if metric == "coco":
            return protocols.coco(self.max_detections)
        return protocols.proposals() if metric == "proposals" else None
