"""Weighted boxes fusion (Solovyev, Wang and Gabruseva, 2021)."""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from detpost.backend.boxes import is_wide
from detpost.backend.rescore import SCORINGS, Ranked, Rescoring
from detpost.base.arrays import Array, like, namespace, stable_argsort, to_numpy
from detpost.base.errors import warn
from detpost.base.options import Choice, Flag, ListOf, Number, option
from detpost.detections import Detections
from detpost.detections.images import Images, common_images, distinct, image_key, images_of
from detpost.ops import common_options
from detpost.ops.box_options import SolidOptions
from detpost.ops.stage import ORIGINS, Arrays, Gather
from detpost.ops.suppression.gathering import all_rows, for_each_row
from detpost.ops.suppression.nms import Nms, result_rows

_MOST_COUNTED_MODELS = 64  # A cluster has a bit for each.


class Fuse(Gather, SolidOptions):
    """Average the boxes that several models, or augmentations, find for one object.

    Each input is one model, and images are matched by id. Inputs that follow each other and share
    no image, such as the files of one folder, count as one model unless each has a weight.
    Boxes are ranked by score times weight. Each joins the cluster of its image and label whose
    fused box it overlaps most, if by more than `iou_threshold`, or else starts one. A fused box
    is the mean of its members, weighted likewise. It has the label, source index, keypoints, mask
    and extras of its best member, whose input is the row extra `input_index`.
    """

    name = "fuse"

    weights: tuple[float, ...] | None = option(
        None, ListOf(Number(1e-30, 1e30)), "A weight for each model. Without it, all are 1."
    )
    iou_threshold: float = option(
        0.55, Number(0, 1), "A box joins a cluster that it overlaps by more than this."
    )
    score_threshold: float | None = option(
        None, Number(), "Fuse only boxes with a score of at least this, before weighting."
    )
    scoring: str = option(
        "avg",
        Choice(*SCORINGS),
        "A cluster's score. avg is the mean, lowered if it has fewer boxes than there are models.",
    )
    allow_overflow: bool = option(
        False, Flag(), "With avg, more boxes than models raise a score, even above 1."
    )
    max_detections: int | None = common_options.max_detections(None)
    class_agnostic: bool = option(False, Flag(), "Boxes of different labels are fused too.")
    inclusive: bool = option(False, Flag(), "Also fuse at an overlap equal to the threshold.")

    def combine(
        self, results: Sequence[Detections], arrays: Arrays, device: str | None = None
    ) -> Detections:
        detections = all_rows(self, results)
        input_of = np.arange(len(results)).repeat([each.image_count for each in results])
        models, weights = self._models([each.image_ids for each in results], arrays.get(ORIGINS))
        extras = {**detections.row_extras, "input_index": for_each_row(input_of, detections)}
        detections = self._matched(detections.replace(row_extras=extras), input_of, models)
        if len(results) > 1 and detections.image_count > 1:
            detections = detections.reordered(stable_argsort(detections.image_index))
        model_of = like(models, detections.labels)[detections.row_extras["input_index"]]

        with np.errstate(over="ignore"):
            scores = (
                detections.scores * like(np.array(weights, np.float32), detections.scores)[model_of]
            )
            if self.score_threshold is not None:
                passing = detections.scores >= float(np.float32(self.score_threshold))
                scores = namespace(scores).where(passing, scores, math.nan)
        rows, box_format = result_rows(self, detections), detections.box_format
        reading = {"box_format": box_format, "pixel_offset": self.pixel_offset}
        best = Nms.ranker(self, **reading).detect({**rows, "scores": scores}, device)
        ranked = Ranked(best.boxes, best.scores, best.labels, best.image_count, best.image_index)
        spec = self.for_results(box_format).spec_of(box_format, is_wide(best.boxes))
        threshold = self.threshold(self.iou_threshold)
        kernel = Rescoring(ranked, spec, device, self.class_agnostic, threshold, self.inclusive)
        places, rules = best.source_index, (weights, self.scoring, self.allow_overflow)
        boxes, scores = kernel.fuse(places, len(detections), model_of[places], *rules)
        ranker = Nms.ranker(self, max_detections=self.max_detections, **reading)
        fused = ranker.detect({**rows, "boxes": boxes, "scores": scores}, device)
        return detections.take(fused.source_index).replace(boxes=fused.boxes, scores=fused.scores)

    def _models(
        self, ids: Sequence[Array], origins: Sequence[object] | None
    ) -> tuple[Array, Sequence[float]]:
        """The model of each input, and the weight of each model."""
        inputs = len(ids)
        models = np.arange(inputs)
        if len(self.weights or ()) != inputs > 1 and all(map(len, ids)):
            keys = [set(map(image_key, each.tolist())) for each in ids]
            fewest = _grouped(keys, unknown := [None] * inputs)[-1] + 1
            if (
                origins is None
                or len(origins) != inputs
                or _grouped(keys, origins)[-1] + 1 != len(self.weights or range(fewest))
            ):
                origins = unknown
            models, backwards = _grouped(keys, origins), _grouped(keys[::-1], origins[::-1])
            if len(set(self.weights or ())) > 1 and (models + backwards[::-1] != models[-1]).any():
                warn(
                    "fuse: the image ids leave it open where one model's inputs end, so some may "
                    "get another's weight. Give each model as one folder or quoted pattern."
                )
        count = int(models.max(initial=0)) + 1
        if self.weights is None and count == 1 < inputs:
            warn(
                f"fuse: the {inputs} inputs share no image id, so they count as one model. If each "
                "is a model, give them the same image_ids, or give each a weight."
            )
        if self.weights is not None and len(self.weights) != count:
            problem = f"there are {len(self.weights)} weights for {count} models. Give one each."
            raise self.config_error("weights", problem)
        if "model" in self.scoring and count > _MOST_COUNTED_MODELS:
            problem = f"{self.scoring} takes at most {_MOST_COUNTED_MODELS} models, got {count}."
            raise self.config_error("scoring", problem)
        return models, self.weights or (1.0,) * count

    def _matched(self, detections: Detections, input_of: Array, models: Array) -> Detections:
        """With each image listed once, as its first input describes it."""
        (ids, names, _), inputs = images_of(detections), len(models)
        if ids.dtype.kind == "U" or names:
            ends = np.searchsorted(models[input_of], np.arange(models[-1] + 2)).tolist()
            sides = [Images(ids[a:b], names and names[a:b]) for a, b in pairwise(ends)]
            ids = np.concatenate(common_images(sides)[1])
        firsts, numbers = distinct(ids)
        each_a_model = len(self.weights or ()) == inputs > 1
        if each_a_model and len(firsts) == len(numbers) and detections.image_ids.dtype.kind == "U":
            sizes = np.bincount(input_of, minlength=inputs)
            if (sizes == sizes[0]).all():  # Likely they are named after their files.
                warn("fuse: the inputs share no image id, so images are matched by position.")
                firsts, numbers = np.arange(sizes[0]), np.tile(np.arange(sizes[0]), inputs)
        shapes = detections.image_shape
        if shapes is not None and (detections.space != "unit" or detections.masks is not None):
            own = to_numpy(shapes)
            known = np.zeros((len(firsts), 2), own.dtype)  # An input without masks may have none.
            np.maximum.at(known, numbers, own)
            differs = (own != known[numbers]).any(axis=1) & own.any(axis=1)
            shapes = like(known[numbers], shapes)
            if differs.any():
                raise self.input_error(
                    f"the inputs have image {detections.image_ids[differs][0].item()!r} at "
                    "different sizes. Bring them to image space first, with the rescale stage."
                )
        return detections.replace(
            image_index=for_each_row(numbers, detections),
            image_ids=detections.image_ids[firsts],
            image_shape=None if shapes is None else shapes[like(firsts, shapes)],
            image_extras={name: a[like(firsts, a)] for name, a in detections.image_extras.items()},
        )


def _grouped(images: Sequence[set[Hashable]], origins: Sequence[object]) -> Array:
    """The model of each input, if a new one begins with a repeated image or another origin."""
    begins, seen = np.zeros(len(images), np.int64), set[Hashable]()
    for at, own in enumerate(images):
        if at and (origins[at] != origins[at - 1] or not seen.isdisjoint(own)):
            begins[at], seen = 1, set()
        seen |= own
    return np.cumsum(begins)


def fuse(
    inputs: Sequence[Detections | Array],
    scores: Sequence[Array] | None = None,
    *,
    labels: Sequence[Array] | None = None,
    device: str | None = None,
    **options: Any,
) -> Detections:
    """The `fuse` stage. `inputs` has a result for each model, or else its boxes.

    With boxes, `scores` and `labels` are lists too, and each model's arrays have any shapes that
    `suppress` takes. Equal scores go by model, then by rank. A box with a side of zero or less
    stays alone, and a score of zero or less does not move a fused box.
    """
    stage = Fuse(**options)
    if not isinstance(inputs, Sequence) and getattr(inputs, "ndim", 0) < 3:
        raise stage.input_error(
            "it takes a list with an entry for each model. For one, pass [boxes]."
        )
    for name, arrays in (("scores", scores), ("labels", labels)):
        if arrays is not None and len(arrays) != len(inputs):
            raise stage.input_error(f"{name} has {len(arrays)} entries for {len(inputs)} models.")
    reader = Nms.ranker(stage, box_format=stage.box_format, **stage.given_angle())

    def result(at: int) -> Detections:
        entry = inputs[at]
        if isinstance(entry, Detections):
            return entry
        lists = {"boxes": inputs, "scores": scores, "labels": labels}
        return reader.detect({k: v[at] for k, v in lists.items() if v is not None}, device)

    return stage.combine([result(at) for at in range(len(inputs))], {}, device)
