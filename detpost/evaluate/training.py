"""An evaluator for the validation pass of a training loop."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array, is_tensor, to_numpy
from detpost.base.errors import InputError
from detpost.base.files import FilePath
from detpost.detections import Detections, concatenate
from detpost.detections.classes import classes_of, in_common_classes, used_labels
from detpost.detections.images import on_images
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.batches import Batch, Stacked, kept, stated_ids
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.evaluation import as_truth
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth import Truth


class _Step(NamedTuple):
    detections: Detections | Stacked
    targets: Detections | Stacked | None
    ids: Any
    """Of its images, in any form; None if they are only counted."""

    def on_host(self) -> "_Step":
        ids = self.ids
        if ids is not None and not isinstance(ids, np.ndarray):
            each = to_numpy(ids) if is_tensor(ids) else ids
            ids = np.array([value.item() if hasattr(value, "item") else value for value in each])
        targets = None if self.targets is None else self.targets.numpy()
        return _Step(self.detections.numpy(), targets, ids)


class Evaluator:
    """Collects batches where they are, and scores them at the end.

    The truth is either given here, or comes batch by batch as `targets`. `options` are those of
    `evaluate`. Call `reset` before each pass.
    """

    def __init__(self, truth: Truth | Detections | FilePath | None = None, **options: Any) -> None:
        self._options, metric = options, Criteria(**options).metric
        self._compares = {"lvis_masks": "masks"}.get(metric or "", metric or "boxes")
        # An accumulator checks the options against the truth, and prepares it for all passes.
        self.truth = None if truth is None else Accumulator(as_truth(truth), **options).truth
        self._steps: list[_Step] = []

    def reset(self) -> None:
        """Forget all batches."""
        self._steps = []

    def update(
        self,
        detections: Batch,
        targets: Batch | None = None,
        *,
        image_ids: Sequence[Any] | Array | None = None,
    ) -> None:
        """Add a batch. No GPU is waited for, unless masks come as bitmaps.

        A dictionary is an image, as in torchvision: xyxy `boxes`, `scores`, `labels` and perhaps
        `keypoints` or `masks`; a target has no scores, and may have `iscrowd` and `area`. Images
        are known by `image_ids`, else by the dictionaries' `image_id`, else, with a truth, by the
        ids of Detections. With targets, ids only serve to count an image once in `merge`.
        """
        if (targets is None) == (self.truth is None):
            raise InputError(
                "an Evaluator needs either a truth when it is made, or targets with each batch."
            )
        own = kept(detections, self._compares, ("boxes", "scores"))
        true = None if targets is None else kept(targets, self._compares, ("boxes",))
        ids: Any = image_ids
        if ids is None:
            ids = stated_ids(targets) or stated_ids(detections)
        if ids is None and true is None and own.image_count:
            if not isinstance(own, Detections):
                raise InputError("pass image_ids, to say which images of the truth these are.")
            ids = own.image_ids
        count = own.image_count
        for name, other in (
            ("targets", count if true is None else true.image_count),
            ("image_ids", count if ids is None else len(ids)),
        ):
            if other != count:
                raise InputError(f"the batch has {count} images, and {name} for {other}.")
        if count:
            self._steps.append(_Step(own, true, ids.clone() if is_tensor(ids) else copy(ids)))

    def merge(self, other: "Evaluator") -> None:
        """Add the batches of another, such as that of another process.

        An image whose id both have counts once: a distributed sampler repeats some to fill up.
        """
        self._add(other._on_host())

    def gathered(self, group: Any = None) -> "Evaluator":
        """A new evaluator with the batches of all ranks of `torch.distributed`. All must call it.

        Without a process group, it has only this one's.
        """
        import torch.distributed as distributed

        ranks: list[Any] = [self._on_host()]
        if distributed.is_available() and distributed.is_initialized():
            ranks = [None] * distributed.get_world_size(group)
            distributed.all_gather_object(ranks, self._steps, group)
        whole = copy(self)
        whole.reset()
        for steps in ranks:
            whole._add(steps)
        return whole

    def compute(self) -> Score:
        """The score of all batches so far."""
        steps = self._on_host()
        detections = _joined([step.detections for step in steps], steps)
        truth = self.truth
        if truth is None:
            detections, truth = _with_truth(detections, _joined([s.targets for s in steps], steps))
        accumulator = Accumulator(truth, **self._options)
        accumulator.update(detections)
        return accumulator.compute()

    def _on_host(self) -> list[_Step]:
        self._steps = [step.on_host() for step in self._steps]
        return self._steps

    def _add(self, steps: list[_Step]) -> None:
        known = {n for step in self._on_host() if step.ids is not None for n in step.ids.tolist()}
        for step in list(steps):
            listed = [] if step.ids is None else step.ids.tolist()
            new = np.array([image_id not in known for image_id in listed], bool)
            if not new.all():
                ids, rows = step.ids[new], np.where(new, np.cumsum(new) - 1, -1)
                true = None if step.targets is None else on_images(step.targets.numpy(), ids, rows)
                step = _Step(on_images(step.detections.numpy(), ids, rows), true, ids)
            self._steps.append(step)


def _joined(parts: list[Any], steps: list[_Step]) -> Detections:
    """With the steps' ids if all have some, and else with the images numbered."""
    whole = concatenate(parts)
    if steps and all(step.ids is not None for step in steps):
        return whole.replace(image_ids=np.concatenate([step.ids for step in steps]))
    return whole.replace(image_ids=np.arange(whole.image_count))


def _with_truth(detections: Detections, targets: Detections) -> tuple[Detections, Truth]:
    """Targets do not list their classes, so any label is one."""
    detections, targets = in_common_classes([detections, targets])
    labels = used_labels(np.concatenate([detections.labels, targets.labels])).tolist()
    classes = {label: str(label) for label in labels} | classes_of(targets)
    detections, targets = (
        side.replace(class_names=None, numbered=True) for side in (detections, targets)
    )
    return detections, Truth(targets, classes, "coco" if targets.poses is None else "pose")
