"""Which settings need no run of their own, since their rows are the best rows of another's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from detpost.evaluate.feeding import Cut
from detpost.ops.stage import Stage
from detpost.ops.transforms.filter import Filter
from detpost.ops.transforms.relabel import Relabel
from detpost.ops.transforms.rescale import Rescale
from detpost.pipeline import Pipeline
from detpost.sweep.grid import identity

# They keep or drop a candidate as it is. Soft NMS, for one, changes scores.
_GREEDY = ("box_head", "dense", "detr", "fcos", "nms", "proposals", "retinanet", "ssd", "yolo")


class SharedRun(NamedTuple):
    pipeline: Pipeline
    cuts: dict[int, Cut | None]
    """The settings that it serves, by their place, each with what it keeps of the result."""


class _Limits(NamedTuple):
    """Those of a head's limits that could as well be applied after the last stage."""

    score_threshold: float | None = None
    max_detections: int | None = None

    @property
    def strictness(self) -> tuple[float, float]:
        threshold, cap = self
        return -math.inf if threshold is None else threshold, -math.inf if cap is None else -cap


def shared_runs(pipelines: Sequence[Pipeline]) -> list[SharedRun]:
    """The fewest of the pipelines whose results hold those of all.

    A greedy head walks an image's candidates by descending score, and a candidate never changes the
    fate of a better one. So a higher score threshold or a lower cap only ends that walk sooner.
    """
    movable = [_movable(pipeline) for pipeline in pipelines]
    limits = [
        _Limits(**{name: getattr(pipeline.stages[0], name) for name in names})
        for pipeline, names in zip(pipelines, movable, strict=True)
    ]
    runs: dict[int, SharedRun] = {}
    leaders: dict[str, list[int]] = {}
    for at in sorted(range(len(pipelines)), key=lambda at: limits[at].strictness):
        alike = leaders.setdefault(identity(pipelines[at], without=movable[at]), [])
        looser = (n for n in alike if limits[n].strictness[1] <= limits[at].strictness[1])
        if (leader := next(looser, None)) is None:
            alike.append(at)
            runs[at] = SharedRun(pipelines[at], {at: None})
        else:
            runs[leader].cuts[at] = Filter(**limits[at]._asdict()).apply_to
    return [runs[at] for at in sorted(runs)]


def _movable(pipeline: Pipeline) -> tuple[str, ...]:
    head, *steps = pipeline.stages
    if head.name not in _GREEDY or not all(map(_keeps_scores_and_order, steps)):
        return ()
    return ("score_threshold",) if any(map(_drops_rows, steps)) else _Limits._fields


def _keeps_scores_and_order(step: Stage) -> bool:
    return type(step) in (Rescale, Relabel, Filter)


def _drops_rows(step: Stage) -> bool:
    return isinstance(step, Filter) or (isinstance(step, Relabel) and step.unmapped == "drop")
