"""NMS by the overlap of masks, or by the similarity of keypoints. Both run on the host."""

from typing import Any

import numpy as np

from detpost.backend import match
from detpost.base.arrays import Array, to_numpy
from detpost.base.options import ListOf, Number, option
from detpost.detections import Detections, masks
from detpost.detections.fields import COCO_SIGMAS
from detpost.detections.geometry import converted
from detpost.ops import common_options
from detpost.ops.stage import Arrays, Step


class _ByShape(Step):
    iou_threshold: float
    max_detections: int | None = common_options.max_detections(None)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()

    def overlap(self, detections: Detections) -> match.Overlap:
        raise NotImplementedError

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if not len(detections):
            return detections
        image, scores = to_numpy(detections.image_index), to_numpy(detections.scores)
        labels = to_numpy(detections.labels) * (not self.class_agnostic)
        ranked = np.lexsort((-scores, image))
        ranked = ranked[~np.isnan(scores[ranked])]
        rows = ranked[np.lexsort((labels[ranked], image[ranked]))]
        changes = (image[rows][1:] != image[rows][:-1]) | (labels[rows][1:] != labels[rows][:-1])
        starts = np.r_[0, np.flatnonzero(changes) + 1, len(rows)]
        rules = self.iou_threshold, self.inclusive
        kept = ranked[
            match.suppress(self.overlap(detections), len(scores), rows, starts, *rules)[ranked]
        ]
        if self.max_detections is not None:
            rank = np.arange(len(kept)) - np.searchsorted(image[kept], image[kept])
            kept = kept[rank < self.max_detections]
        return detections.take(kept)


class MaskNms(_ByShape):
    """NMS by the IoU of masks. An empty mask overlaps nothing."""

    name = "mask_nms"

    iou_threshold: float = option(
        0.5, Number(0, 1), "A kept mask suppresses those that overlap it by more than this."
    )

    def overlap(self, detections: Detections) -> match.Overlap:
        if detections.masks is None:
            raise self.input_error("this result has no masks. Put the masks stage before it.")
        heights = to_numpy(detections.image_shape)[to_numpy(detections.image_index), 0]
        runs = match.Masks(detections.masks.data, detections.masks.offsets, heights)
        return match.mask_overlap(runs, runs)


class KeypointNms(_ByShape):
    """NMS by COCO's object keypoint similarity, in which the kept detection plays the object.

    Its scale is the area of its mask if it has one, or else of its box, and only its keypoints
    with a score over `keypoint_threshold` count. Without any, it suppresses nothing.
    """

    name = "keypoint_nms"

    iou_threshold: float = option(
        0.9, Number(0, 1), "A kept detection suppresses those that are more similar than this."
    )
    sigmas: tuple[float, ...] | None = option(
        None,
        ListOf(Number(0, 1e6, above=True)),
        "The tolerance of each keypoint. By default those of COCO's 17.",
    )
    keypoint_threshold: float = option(0.0, Number(), "Only keypoints that score over this count.")

    @np.errstate(all="ignore")
    def overlap(self, detections: Detections) -> match.Overlap:
        if detections.keypoints is None or detections.boxes is None:
            raise self.input_error("it needs a result with boxes and keypoints.")
        points, sigmas = to_numpy(detections.keypoints), np.array(self.sigmas or COCO_SIGMAS)
        if points.shape[1] != len(sigmas):
            raise self.input_error(
                f"there are {points.shape[1]} keypoints and {len(sigmas)} sigmas. Set sigmas."
            )
        counted = points.astype(np.float64)
        counted[..., 2] = counted[..., 2] > self.keypoint_threshold
        sides: Array = to_numpy(converted(detections, "xywh", "cw_degrees"))[:, 2:]
        areas = sides.astype(np.float64).clip(0).prod(axis=1)
        if detections.masks is not None:
            areas = np.where(detections.masks.lengths > 0, masks.areas(detections.masks), areas)
        areas[~counted[..., 2].any(axis=1)] = -1  # No point is near enough to such an object.
        return match.keypoint_overlap(points, counted, np.zeros((len(areas), 4)), areas, sigmas)


def mask_nms(detections: Detections, **options: Any) -> Detections:
    """The `mask_nms` stage, on a result with masks."""
    return MaskNms(**options).apply_to(detections)


def keypoint_nms(detections: Detections, **options: Any) -> Detections:
    """The `keypoint_nms` stage, on a result with keypoints."""
    return KeypointNms(**options).apply_to(detections)
