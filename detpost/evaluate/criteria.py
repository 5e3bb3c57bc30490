"""The options of an evaluation."""

from detpost.base.errors import InputError
from detpost.base.options import Choice, Flag, Integer, ListOf, Number, Options, Text, option
from detpost.evaluate.metrics import protocols
from detpost.evaluate.truth.truth import NEGATIVE, Truth

_CAPPED = ("coco", "masks", "keypoints", "lvis", "lvis_masks", "voc", "dota")
METRICS = (*_CAPPED, "proposals", "kitti", "pose", "bop")
_METRICS_OF_OPTIONS = {
    "iou_threshold": ("voc", "dota"),
    "max_detections": _CAPPED,
    "sigmas": ("keypoints",),
    "class_agnostic": ("coco", "masks", "keypoints", "voc", "dota", "proposals"),
    "one_based_truth": ("voc",),
}


class Criteria(Options):
    name = "eval"

    metric: str | None = option(
        None,
        Choice(*METRICS),
        "Default: the one that is usual for the truth's format.",
    )
    listed_images_only: bool = option(
        False, Flag(), "Score only the images that the results list, not all of the truth's."
    )
    class_agnostic: bool = option(False, Flag(), "Treat all labels as one class.")
    max_detections: int | None = option(
        None,
        Integer(1),
        "Detections that count in each image and class. Default: 100 for coco and masks, 20 for "
        "keypoints, 300 in each image for lvis, else all.",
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
    sigmas: tuple[float, ...] | None = option(
        None,
        ListOf(Number(0, above=True)),
        "For keypoints: how far each may be off, or one value for all. Default: COCO's 17.",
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
        if metric.startswith("lvis") and NEGATIVE not in truth.objects.image_extras:
            raise InputError(
                f"the {metric} metric needs {NEGATIVE} for each image, as LVIS's files have. For "
                f"this ground truth, see --metric {'coco' if metric == 'lvis' else 'masks'}."
            )
        return metric

    def protocol(self, metric: str) -> protocols.Protocol | None:
        """None for a metric that is not scored from match records."""
        if metric in ("voc", "dota"):
            return protocols.pascal(
                metric, self.iou_threshold, self.max_detections, self.one_based_truth
            )
        if metric in ("coco", "masks"):
            return (protocols.coco if metric == "coco" else protocols.masks)(self.max_detections)
        if metric == "keypoints":
            return protocols.keypoints(self.max_detections, self.sigmas or ())
        if metric.startswith("lvis"):
            return protocols.lvis(metric, self.max_detections)
        return protocols.proposals() if metric == "proposals" else None
