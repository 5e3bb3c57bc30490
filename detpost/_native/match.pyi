"""Matching detections to true objects. See csrc/cpu/match."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

from detpost._native import Context

_Array: TypeAlias = NDArray[Any]

class Overlap: ...

def box_overlap(detections: _Array, objects: _Array, offset: float, /) -> Overlap: ...
def mask_overlap(
    runs: _Array,
    offsets: _Array,
    heights: _Array,
    true_runs: _Array,
    true_offsets: _Array,
    true_heights: _Array,
    threads: int,
    /,
) -> Overlap: ...
def keypoint_overlap(
    detections: _Array, objects: _Array, boxes: _Array, areas: _Array, sigmas: _Array, /
) -> Overlap: ...
def listed_overlap(offsets: _Array, objects: _Array, values: _Array, /) -> Overlap: ...

class Rules:
    def __init__(
        self, thresholds: _Array, sizes: int, strict: bool, best_only: bool, prefers_last: bool, /
    ) -> None: ...

class Scene:
    def __init__(
        self,
        offsets: _Array,
        classes: _Array,
        flags: _Array,
        true_offsets: _Array,
        true_classes: _Array,
        true_flags: _Array,
        class_count: int,
        overlap: Overlap,
        most_pairs: int,
        /,
    ) -> None: ...

def match(
    scene: Scene,
    rules: Rules,
    true_positive: _Array,
    ignored: _Array,
    object: _Array,
    place: _Array,
    threads: int,
    /,
) -> None: ...
def match_on_gpu(
    context: Context,
    scene: Scene,
    rules: Rules,
    true_positive: _Array,
    ignored: _Array,
    object: _Array,
    place: _Array,
    boxes: _Array,
    true_boxes: _Array,
    offset: float,
    /,
) -> None: ...
def overlapping_pairs(scene: Scene, rules: Rules, /) -> bytes: ...
def pair_closest(
    offsets_a: _Array,
    boxes_a: _Array,
    scores_a: _Array,
    poses_a: _Array,
    offsets_b: _Array,
    boxes_b: _Array,
    scores_b: _Array,
    poses_b: _Array,
    least_iou: float,
    margin: float,
    partners: _Array,
    threads: int,
    /,
) -> None: ...
def kitti_precision(
    objects: _Array,
    detections: _Array,
    overlaps: _Array,
    similarities: _Array,
    object_counts: _Array,
    detection_counts: _Array,
    is_false: _Array,
    scores: _Array,
    curves: _Array,
    /,
) -> None: ...
def rank_by_class(
    scores: _Array, classes: _Array, order: _Array, offsets: _Array, threads: int, /
) -> None: ...

class Curves:
    def __init__(
        self,
        offsets: _Array,
        true_positive: _Array,
        ignored: _Array,
        place: _Array,
        first_lane: int,
        thresholds: int,
        cap: int,
        /,
    ) -> None: ...

def average_precision(
    curves: Curves,
    positives: _Array,
    levels: _Array,
    precision: _Array,
    found: _Array,
    threads: int,
    /,
) -> None: ...
def resample(
    curves: Curves,
    images: _Array,
    object_offsets: _Array,
    object_images: _Array,
    weights: _Array,
    steps: int,
    recall: bool,
    values: _Array,
    threads: int,
    /,
) -> None: ...
