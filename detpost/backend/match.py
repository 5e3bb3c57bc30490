"""The compiled matcher and accumulator, on NumPy arrays.

A lane is one size range s at one overlap threshold t: bit `s * len(thresholds) + t` of a word.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from detpost.backend.call import begin
from detpost.backend.devices import get_threads
from detpost.backend.extension import native
from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError

REUSABLE, CROWD = 16, 32
"""Flags of a true object, as in csrc/common/match/match.h."""

_NO_CAP = 2**31 - 1
# Of one image. The GPU has no index, so the CPU takes the batches that have a fuller image.
_MOST_GPU_DETECTIONS, _MOST_GPU_OBJECTS = 2048, 256
_PAIR = np.dtype([("detection", np.int64), ("object", np.int64), ("overlap", np.float64)])


def _dense(array: Array, dtype: Any) -> Array:
    return np.require(array, dtype, ("C", "A"))


class Overlap:
    """How a detection is compared with a true object. It keeps its arrays alive."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self.arguments, self.native = arguments, make(*arguments)
        self.of_boxes = make == native.match.box_overlap


def box_overlap(detections: Array, objects: Array, pixel_offset: bool = False) -> Overlap:
    """IoU in float64, of boxes in one format. A box that is not finite overlaps nothing."""
    assert detections.shape[1] == objects.shape[1]
    boxes = _dense(detections, np.float64), _dense(objects, np.float64)
    return Overlap(native.match.box_overlap, *boxes, float(pixel_offset))


class Masks(NamedTuple):
    runs: Array
    offsets: Array
    heights: Array
    """Of each mask's frame."""


def mask_overlap(detections: Masks, objects: Masks) -> Overlap:
    """IoU of run lengths. The masks of an image share one frame."""
    kinds = (np.uint32, np.int64, np.int64)
    arrays = [*map(_dense, detections, kinds), *map(_dense, objects, kinds)]
    return Overlap(native.match.mask_overlap, *arrays, get_threads())


def keypoint_overlap(
    detections: Array, objects: Array, boxes: Array, areas: Array, sigmas: Array
) -> Overlap:
    """COCO's similarity of (M, K, 3) and (N, K, 3) keypoints. The objects' boxes are xyxy."""
    assert detections.shape[1:] == objects.shape[1:] == (len(sigmas), 3)
    true = (_dense(array, np.float64) for array in (objects, boxes, areas, sigmas))
    return Overlap(native.match.keypoint_overlap, _dense(detections, np.float32), *true)


def listed_overlap(count: int, detections: Array, objects: Array, values: Array) -> Overlap:
    """Given values for pairs of rows, of `count` detections. Higher is better, so negate errors."""
    order = np.lexsort((objects, detections))
    offsets = np.searchsorted(detections[order], np.arange(count + 1))
    pairs = _dense(objects[order], np.int64), _dense(values[order], np.float64)
    return Overlap(native.match.listed_overlap, offsets, *pairs)


def suppress(
    overlap: Overlap, count: int, rows: Array, starts: Array, threshold: float, inclusive: bool
) -> Array:
    """Which of `count` rows greedy NMS keeps. See csrc/cpu/match/suppress.h."""
    rows, starts, kept = _dense(rows, np.int64), _dense(starts, np.int64), np.zeros(count, bool)
    groups = native.address_of(rows), native.address_of(starts), len(starts) - 1
    context, out = native.Context(get_threads()), native.address_of(kept)
    native.suppress_by(context, overlap.native, *groups, threshold, inclusive, out)
    return kept


class Rules(NamedTuple):
    thresholds: Array
    """Ascending; at most 16."""
    sizes: int = 1
    """How many size ranges; at most 4."""
    strict: bool = False
    """An overlap must exceed a threshold. Otherwise it may equal it."""
    best_only: bool = False
    """A detection gets only the object that it overlaps most, even if that is taken."""
    prefers_last: bool = False
    """Of objects with equal overlaps. Otherwise the first."""


class Rows(NamedTuple):
    """Detections or true objects, ordered by image. Detections are then in rank order."""

    images: Array
    classes: Array
    """Small numbers from 0. A row of class -1 matches nothing."""
    flags: Array = None
    """Bit s: in size range s, an object does not count, or a detection that matches nothing is
    ignored. Objects may also have REUSABLE and CROWD."""

    def only(self, mask: Array) -> "Rows":
        """The other rows keep their places, and match nothing."""
        return self._replace(classes=np.where(mask, self.classes, -1))

    def as_one_class(self) -> "Rows":
        return Rows(self.images, np.zeros_like(self.classes))


class Matches(NamedTuple):
    """For each detection. It is a false positive in the lanes that neither word has."""

    true_positive: Array
    ignored: Array
    object: Array
    """The row that it took in lane 0, or -1."""
    place: Array
    """How many detections of its image and class come before it."""


class Scene:
    """Detections and true objects on the same images."""

    def __init__(self, detections: Rows, objects: Rows, overlap: Overlap) -> None:
        sides = (detections, objects)
        images = np.arange(max(int(side.images.max(initial=0)) for side in sides) + 2)
        self._count, self._overlap = len(detections.images), overlap
        self._arrays: list[Array] = []
        classes = max(int(side.classes.max(initial=0)) for side in sides) + 1
        for spare, side in enumerate(sides, classes):
            own = side.classes
            self._arrays += [
                np.searchsorted(side.images, images),
                _dense(np.where(own < 0, spare, own) if own.min(initial=0) < 0 else own, np.int32),
                _dense(np.zeros(len(side.images)) if side.flags is None else side.flags, np.uint8),
            ]
        arguments: list[Any] = [
            *self._arrays,
            classes + 2,
            overlap.native,
            min(limits.PAIRS.value, 2**62),
        ]
        self._native = native.match.Scene(*arguments)

    def match(self, rules: Rules, device: str = "cpu") -> Matches:
        """In rank order, each detection takes the best free object of its class.

        A GPU takes only boxes, and gives the same records as the CPU.
        """
        kinds = (np.uint64, np.uint64, np.int32, np.int32)
        matches = Matches(*(np.empty(self._count, kind) for kind in kinds))
        arguments = self._native, _native_rules(rules), *matches
        if device != "cpu" and self._suits_gpu():
            call = begin(matches.place, device)
            call.run(native.match.match_on_gpu, *arguments, *self._overlap.arguments)
            call.finish()
        else:
            with _limited():
                native.match.match(*arguments, get_threads())
        return matches

    def _suits_gpu(self) -> bool:
        rows, objects = (np.diff(offsets).max() for offsets in self._arrays[::3])
        small = rows <= _MOST_GPU_DETECTIONS and objects <= _MOST_GPU_OBJECTS
        return self._overlap.of_boxes and bool(small)

    def pairs(self, least: float) -> Array:
        """Records of `detection`, `object` and an `overlap` of at least `least`, within classes."""
        rules = _native_rules(Rules([least]))
        with _limited():
            return np.frombuffer(native.match.overlapping_pairs(self._native, rules), _PAIR)


@contextmanager
def _limited() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise InputError(
            "the true objects of an image lie in a pile, so its detections meet them in more than "
            f"{limits.PAIRS.value:,} pairs. Are the objects of all images listed under one id? If "
            f"that is intended, raise the environment variable {limits.PAIRS.variable}."
        ) from None


def _native_rules(rules: Rules) -> Any:
    return native.match.Rules(_dense(rules.thresholds, np.float64), *rules[1:])


def rank_by_class(scores: Array, classes: Array, class_count: int) -> tuple[Array, Array]:
    """Rows by class and then by descending score, and (C + 1,) where each class begins.

    Equal scores keep their order. Rows of class -1 are left out.
    """
    order, offsets = np.empty(len(scores), np.int64), np.empty(class_count + 1, np.int64)
    keys = _dense(scores, np.float32), _dense(classes, np.int32)
    native.match.rank_by_class(*keys, order, offsets, get_threads())
    return order[: offsets[-1]], offsets


class Curves(NamedTuple):
    """Match records in the order of `rank_by_class`: a curve for each class and each of `lanes`."""

    offsets: Array
    true_positive: Array
    ignored: Array
    place: Array
    lanes: range = range(1)
    cap: int | None = None
    """Only the rows with a lower place count."""

    def average_precision(self, positives: Array, levels: Array) -> tuple[Array, Array]:
        """(C, T) AP and (C, T) true positives, for (C,) true objects.

        AP is the mean, over the `levels` of recall, of the best precision at that recall or
        beyond; with None, the area under that curve. It is 0 for a class without objects.
        """
        shape = (len(positives), len(self.lanes))
        precision, hits = np.empty(shape), np.empty(shape, np.int64)
        given = _dense(positives, np.int64), _dense(() if levels is None else levels, np.float64)
        native.match.average_precision(self._native(), *given, precision, hits, get_threads())
        return precision, hits

    def resampled(
        self, images: Array, objects: Rows, weights: Array, steps: int, recall: bool
    ) -> Array:
        """(C, R) AP or recall, as the mean over the lanes; NaN for a class without objects.

        In the rth data set, image b occurs `weights[b, r]` times. `objects` are those that count.
        Precision is sampled at `steps` + 1 levels of recall, and with 0 the whole area is taken.
        """
        order, offsets = rank_by_class(
            np.zeros(len(objects.images)), objects.classes, len(self.offsets) - 1
        )
        values = np.empty((len(offsets) - 1, weights.shape[1]), np.float32)
        native.match.resample(
            self._native(),
            _dense(images, np.int32),
            offsets,
            _dense(objects.images[order], np.int32),
            _dense(weights, np.float32),
            steps,
            recall,
            values,
            get_threads(),
        )
        return values.astype(np.float64)

    def _native(self) -> Any:
        cap = min(self.cap or _NO_CAP, _NO_CAP)
        return native.match.Curves(*self[:4], self.lanes.start, len(self.lanes), cap)


def kitti_precision(
    pairs: Array, similarities: Array, counting: tuple[Array, Array], is_false: Array, scores: Array
) -> Array:
    """(2, 41) precision and orientation similarity. See csrc/cpu/match/kitti.h.

    `pairs` are those of `Scene.pairs`, in KITTI's order; `counting` marks objects and detections.
    """
    curves = np.empty((2, 41))
    native.match.kitti_precision(
        _dense(pairs["object"], np.int64),
        _dense(pairs["detection"], np.int64),
        _dense(pairs["overlap"], np.float64),
        _dense(similarities, np.float64),
        _dense(counting[0], bool),
        _dense(counting[1], bool),
        _dense(is_false, bool),
        _dense(scores, np.float32),
        curves,
    )
    return curves


class PairingRows(NamedTuple):
    groups: Array
    """Small numbers from 0. Only rows of one group are paired."""
    boxes: Array
    """xyxy or quads."""
    scores: Array
    poses: Array = None


def pair_closest(
    a: PairingRows, b: PairingRows, least_iou: float, margin: float
) -> tuple[Array, Array]:
    """Ascending rows of `a` and their rows of `b`, the closest pairs taken first.

    See csrc/cpu/match/closest.h. A NaN is equal to a NaN, and far from all else.
    """
    group_count = max(int(side.groups.max(initial=0)) for side in (a, b)) + 1
    arguments: list[Any] = []
    orders = []
    for side in (a, b):
        order, offsets = rank_by_class(np.zeros(len(side.groups)), side.groups, group_count)
        orders.append(order)
        arguments.append(offsets)
        for array in side[1:]:
            values = np.zeros(0) if array is None else array.take(order, axis=0).astype(np.float64)
            arguments.append(np.nan_to_num(values.clip(-1e100, 1e100), copy=False, nan=2e100))
    partners = np.empty(len(a.groups), np.int64)
    arguments += [least_iou, margin, partners, get_threads()]
    native.match.pair_closest(*arguments)
    of_row = np.full(len(partners), -1)
    of_row[orders[0][partners >= 0]] = orders[1][partners[partners >= 0]]
    rows = np.flatnonzero(of_row >= 0)
    return rows, of_row[rows]
