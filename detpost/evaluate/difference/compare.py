"""Two results, matched box by box."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.options import Number, Options, option
from detpost.detections import Detections
from detpost.detections.classes import in_common_classes
from detpost.detections.images import common_images, images_of, on_images, pick_ids
from detpost.evaluate.difference.matches import Matcher
from detpost.evaluate.geometry import in_one_format
from detpost.evaluate.metrics.overlaps import with_mask_frames


class Tolerances(Options):
    name = "diff"

    tolerance: float | None = option(
        None, Number(0), "How far a coordinate may differ. Default: 0.01, or 1e-5 in 0..1."
    )
    score_tolerance: float = option(1e-3, Number(0), "How far a score may differ.")
    pose_tolerance: float = option(
        1e-4, Number(0), "How far a translation (in metres) or a quaternion's part may differ."
    )
    mask_tolerance: float = option(0.01, Number(0, 1), "How far the IoU of masks may be under 1.")
    max_unmatched: float = option(
        0.0, Number(0, 1), "The share of all detections that may have no partner."
    )
    match_iou: float = option(
        0.5, Number(0, 1, above=True), "The least IoU at which two boxes can be partners."
    )


class Deviation(NamedTuple):
    values: Array
    """For each pair of partners."""
    tolerance: float

    @property
    def beyond(self) -> int:
        return int(np.count_nonzero(self.values > self.tolerance))


@dataclass(eq=False)
class Difference:
    a: Detections
    b: Detections
    """Both on the same list of images."""
    partners: tuple[Array, Array]
    """Rows of `a` and `b`."""
    deviations: dict[str, Deviation]
    lone_images: tuple[list[Any], list[Any]]
    """The ids of the images with detections that only A lists, and that only B lists."""
    causes: list[str]
    max_unmatched: float

    @property
    def unmatched(self) -> tuple[Array, Array]:
        rows_a, rows_b = self.partners
        return np.delete(np.arange(len(self.a)), rows_a), np.delete(np.arange(len(self.b)), rows_b)

    @property
    def agree(self) -> bool:
        allowed = self.max_unmatched * (len(self.a) + len(self.b))
        close = not any(deviation.beyond for deviation in self.deviations.values())
        return close and sum(map(len, self.unmatched)) <= allowed

    def to_dict(self) -> dict[str, Any]:
        """What `detpost diff --json` prints."""
        only_a, only_b = map(len, self.unmatched)
        counts = {"matched": len(self.partners[0]), "only_a": only_a, "only_b": only_b}
        deviations = {
            name: {
                # JSON has no infinity.
                "max": float(np.nan_to_num(item.values.max(initial=0))),
                "median": float(np.nan_to_num(np.median(item.values))) if len(item.values) else 0.0,
                "tolerance": item.tolerance,
                "beyond": item.beyond,
            }
            for name, item in self.deviations.items()
        }
        images = dict(zip(("images_only_a", "images_only_b"), self.lone_images, strict=True))
        return {"agree": self.agree, **counts, **deviations, **images, "causes": self.causes}


def diff(
    a: Detections, b: Detections, *, id_pattern: str | None = None, **given: Any
) -> Difference:
    """Give each detection of `a` a partner in `b`, and measure how far they differ.

    Partners share their image and label, and the closest are paired first, so the order of the
    rows does not matter. `given` are the options of `Tolerances`.
    """
    limits = Tolerances(**given)
    a, b = (with_mask_frames(x.numpy().ranked()) for x in (a, b))
    a, b, lone_images = on_common_images(a, b, id_pattern)
    for field in ("masks", "keypoints", "poses") if len(a) and len(b) else ():
        if (getattr(a, field) is None) != (getattr(b, field) is None):
            side = "B" if getattr(a, field) is None else "A"
            warn(f"only {side} has {field}, so they are not compared.")
    a, b = in_common_classes([a, b])
    boxed, posed = (all(getattr(x, key) is not None for x in (a, b)) for key in ("boxes", "poses"))
    if not (boxed or posed):
        raise InputError("diff: one result has only boxes and the other only poses.")
    tolerance = limits.tolerance
    if tolerance is None:
        tolerance = 1e-5 if a.space == b.space == "unit" else 0.01

    # Without boxes, every pair of an image and class overlaps.
    boxes = [x.boxes if boxed else np.tile([0, 0, 1, 1], (len(x), 1)) for x in (a, b)]
    matcher = Matcher(a, b, in_one_format(*boxes), tolerance, limits.match_iou)
    partners = matcher.partners(a.labels, b.labels)
    allowed = {"box": tolerance, "score": limits.score_tolerance, "pose": limits.pose_tolerance}
    allowed |= {"keypoint": tolerance, "keypoint_score": limits.score_tolerance}
    allowed["mask"] = limits.mask_tolerance
    deviations = {
        name: Deviation(values, allowed[name])
        for name, values in matcher.distances(*partners).items()
        if boxed or name != "box"
    }
    difference = Difference(a, b, partners, deviations, lone_images, [], limits.max_unmatched)
    if not difference.agree:
        difference.causes = matcher.causes()
    return difference


def on_common_images(
    a: Detections, b: Detections, id_pattern: str | None
) -> tuple[Detections, Detections, tuple[list[Any], list[Any]]]:
    """Both on the images of `a` and then those that only `b` lists.

    Also the ids of the images with detections that only `a` lists, and that only `b` lists.
    """
    sides = [images_of(x) for x in (a, b)]
    if id_pattern is not None:
        sides = [side._replace(ids=pick_ids(side.ids, id_pattern)) for side in sides]
    common, rows = common_images(sides)
    ids = common.ids
    # Two files of one image each, named after the files.
    if all(len(side.ids) == 1 for side in sides) and any(s.ids.dtype.kind != "i" for s in sides):
        ids, rows = sides[0].ids, [rows[0], rows[0]]
    lone_a, lone_b = (
        side.ids[np.intersect1d(x.image_index, np.flatnonzero(~np.isin(own, other)))].tolist()
        for x, side, own, other in zip((a, b), sides, rows, rows[::-1], strict=True)
    )
    return on_images(a, ids, rows[0]), on_images(b, ids, rows[1]), (lone_a, lone_b)
