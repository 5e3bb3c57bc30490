"""The choices in which single-stage detectors differ, and which of them go together."""

import math
from typing import Any

from detpost.backend.engine import MOST_LEVELS
from detpost.base.options import (
    REQUIRED,
    Choice,
    Either,
    Flag,
    Integer,
    ListOf,
    MapOf,
    Number,
    Text,
    option,
)
from detpost.ops import common_options
from detpost.ops.box_options import Comparison
from detpost.ops.heads.channels import LAYOUTS, SOURCE, ReadsQuantised, Source

BOXES = {
    "corners": "corners",
    "centre_size": "centre_size",
    "deltas": "deltas",
    "distances": "distances",
    "bins": "distances",
    "darknet": "darknet",
    "yolov5": "yolov5",
}
"""Each with its encoding in the engine."""
MASK_COEFFICIENTS = "mask_coefficients"

_ROLES = (
    "boxes",
    "sizes",
    "scores",
    "objectness",
    "labels",
    "angles",
    "elevations",
    "keypoints",
    MASK_COEFFICIENTS,
)
_MOST_ANCHORS = 1024
_ANY, _POSITIVE = Number(-1e30, 1e30), Number(0, 1e30, above=True)
_COMPANIONS = {
    "angles": ("angle", "angle_range"),
    "anchors": ("anchor_format",),
    "elevations": ("origin", "cosine_first", "compare"),
    "strides": ("grid_offset", "keypoint_offset"),
    "keypoints": (
        *("keypoint_shape", "keypoint_origin", "keypoint_scale"),
        *("keypoint_offset", "keypoint_activation"),
    ),
}
"""Options that would do nothing without another."""
_ONLY_FLAT = (
    *("labels", "keypoints", MASK_COEFFICIENTS, "y_first", "input_hw", "anchors", "anchor_sizes"),
    *("box_unit", "variances", "angle", "angle_range", "clip"),
)


class DenseOptions(Comparison, ReadsQuantised):
    layout: str = option(
        REQUIRED,
        Choice(*LAYOUTS),
        "The axes of the arrays: " + "; ".join(f"{n} is {a}" for n, a in LAYOUTS.items()) + ".",
    )
    boxes: Any = option(
        REQUIRED,
        SOURCE,
        "The array and channels of the boxes, such as output[:4]. The name may hold {level} or "
        "{stride}; a list has an entry for each level. Channels count within one anchor's.",
    )
    sizes: Any = option(
        None, SOURCE, "Two channels for the width and height, if boxes has only the centre's two."
    )
    scores: Any = option(REQUIRED, SOURCE, "Likewise, a channel for each class.")
    objectness: Any = option(None, SOURCE, "One channel that multiplies the scores, or centerness.")
    labels: Any = option(
        None,
        SOURCE,
        "One channel of labels, for one of scores. Rows with a negative one are dropped.",
    )
    angles: Any = option(None, SOURCE, "One channel of angles. The boxes are then rotated.")
    elevations: Any = option(
        None,
        SOURCE,
        "One channel for the centre's z. The boxes are then 3D: sizes has length, width and "
        "height, angles has yaw's sine and cosine, and strides is one step on the ground.",
    )
    keypoints: Any = option(None, SOURCE, "The channels of the keypoints, point by point.")
    mask_coefficients: Any = option(None, SOURCE, "The channels for a later `masks` stage.")
    carry: dict[str, Any] | None = option(
        None,
        MapOf(Text(), SOURCE),
        "Further channels, each of which becomes the row extra so named.",
    )
    y_first: bool = option(
        False, Flag(), "y comes before x in boxes, stored anchors and keypoints."
    )

    strides: tuple[float, ...] | None = option(
        None, ListOf(Number(1e-6, 1e6)), "The steps of the levels' grids, in the arrays' order."
    )
    grid_offset: float = option(0.5, _ANY, "Where a prior is centred in its cell, in strides.")
    origin: tuple[float, float] | None = option(
        None, ListOf(_ANY, 2), "For 3D boxes, the x and y at which the grid begins."
    )
    input_hw: tuple[int, int] | None = option(
        None,
        ListOf(Integer(1), 2),
        "Height and width of the network's input. Else the array of that name, else the maps' "
        "size times their stride.",
    )
    anchor_sizes: tuple[Any, ...] | None = option(
        None,
        ListOf(ListOf(ListOf(_POSITIVE, 2))),
        "For each level, the [width, height] of each of a cell's anchors, in pixels.",
    )
    anchors: str | None = option(None, Text(), "The name of an array (N, 4) of stored anchors.")
    anchor_format: str = option("xyxy", Choice("xyxy", "cxcywh"), "How stored anchors are given.")
    anchors_per_cell: Any = option(
        None,
        Either(Integer(1), ListOf(Integer(1))),
        "For all levels or for each, if anchor_sizes does not tell. A cell's rows are adjacent.",
    )

    box: str = option(
        REQUIRED, Choice(*BOXES), "How the values give a box; docs/detectors.md has the formulas."
    )
    box_unit: str = option(
        "prior",
        Choice("prior", "pixel"),
        "What a value of 1 stands for: the anchor's size or else the stride, or one pixel.",
    )
    variances: tuple[float, ...] | None = common_options.variances(None, "x is first here.")
    max_log_scale: float | None = option(None, _ANY, "The most that exp is taken of, for a size.")
    centre_range: float | None = option(
        None, _POSITIVE, "The cells that a centre spans: 1 for darknet (scale_x_y), 2 for yolov5."
    )
    angle: str = common_options.angle()
    angle_range: tuple[float, float] | None = option(
        None, ListOf(_ANY, 2), "Angles are logits, and their sigmoid spans this range."
    )
    cosine_first: bool = option(False, Flag(), "For 3D boxes, yaw's cosine comes before its sine.")
    space: str = option(
        "network",
        Choice("network", "unit", "unknown"),
        "Whether boxes are in the input's pixels, or in 0..1. That of 3D boxes is unknown.",
    )
    clip: bool = option(False, Flag(), "Clip upright boxes to the network's input, before NMS.")
    min_size: float | None = common_options.min_size(None)

    activation: str = common_options.activation("none")
    background: str = option(
        "none", Choice("none", "first", "last"), "A channel of the scores that is no class."
    )
    geometric_mean: bool = option(False, Flag(), "Take the root of score times objectness.")
    peaks: bool = option(
        False, Flag(), "Only scores with no higher one of their class in their 3 × 3 cells count."
    )
    multi_label: bool = common_options.multi_label(False)
    score_threshold: float | None = common_options.score_threshold(0.25)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(None, "level")
    iou_threshold: float | None = common_options.iou_threshold(0.5)
    overlap: str = common_options.overlap()
    class_radii: dict[int, float] | None = common_options.class_radii()
    max_detections: int | None = common_options.max_detections(300)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()

    keypoint_shape: tuple[int, int] | None = option(
        None, ListOf(Integer(1), 2), "The number of keypoints, then 3 for x, y and a score, or 2."
    )
    keypoint_origin: str = option(
        "prior",
        Choice("prior", "box"),
        "Keypoints count from the prior's centre in box_unit, or from the box's top left corner "
        "in its width and height.",
    )
    keypoint_scale: float = option(1.0, _ANY, "A factor for the keypoints' values.")
    keypoint_offset: float | None = option(None, _ANY, "grid_offset for keypoints, if it differs.")
    keypoint_activation: str = option(
        "none", Choice("none", "sigmoid"), "What turns a keypoint's third value into its score."
    )

    sources: dict[str, list[Source]]
    """For each role: one for each level, or one that holds all. A carried role is row.NAME."""
    cell_anchors: list[int]
    """How many a cell of each level has."""

    def check(self) -> None:
        super().check()
        for needed, names in _COMPANIONS.items():
            for name in names if getattr(self, needed) is None else ():
                if self._is_changed(name):
                    raise self.config_error(name, f"{name} has no effect without {needed}.")
        texts = {role: getattr(self, role) for role in _ROLES if getattr(self, role) is not None}
        texts |= {f"row.{name}": text for name, text in (self.carry or {}).items()}
        listed = [text for text in (self.strides, *texts.values()) if isinstance(text, tuple)]
        levels = len(listed[0]) if listed else 1
        if not 1 <= levels <= MOST_LEVELS:
            problem = f"there must be 1 to {MOST_LEVELS} levels, got {levels}."
            raise self.config_error("strides", problem)
        self.sources = {role: self._sources(role, text, levels) for role, text in texts.items()}
        self.cell_anchors = self._cell_anchors(levels)
        if self.elevations is not None:
            self._check_3d(levels)
        for key, wrong, problem in self._conflicts(levels):
            if wrong:
                raise self.config_error(key, problem)

    def _is_changed(self, name: str) -> bool:
        return bool(getattr(self, name) != self.options[name].default)

    def _check_3d(self, levels: int) -> None:
        for name in ("sizes", "angles", "strides", "origin"):
            if getattr(self, name) is None:
                raise self.config_error("elevations", f"3D boxes need {name}.")
        for name in filter(self._is_changed, _ONLY_FLAT):
            raise self.config_error(name, f"{name} is not for 3D boxes.")
        if self.box not in ("deltas", "centre_size"):
            problem = "for 3D boxes, box is deltas if sizes are logarithms, or else centre_size."
            raise self.config_error("box", problem)
        if levels > 1 or self.layout in ("rows", "columns") or self.space == "unit":
            raise self.config_error("elevations", "3D boxes come from one level of maps.")
        vars(self)["space"] = "unknown"

    def _sources(self, role: str, text: Any, levels: int) -> list[Source]:
        key = role if role in _ROLES else "carry"
        if isinstance(text, tuple):
            texts = list(self._for_each_level(key, text, levels))
        elif "{level}" in text or "{stride}" in text:
            if self.strides is None:
                raise self.config_error(key, f"{text} needs strides. Or list each level's array.")
            texts = [
                text.replace("{level}", str(level)).replace("{stride}", f"{stride:g}")
                for level, stride in enumerate(self.strides)
            ]
        else:
            texts = [text]
        if len(texts) < levels and (self.strides is None or self.layout not in ("rows", "columns")):
            raise self.config_error(
                key, f"{key} needs an array for each of {levels} levels, such as name_{{level}}."
            )
        try:
            return [Source.parse(each) for each in texts]
        except ValueError:
            raise self.config_error(
                key, f"{key} must be NAME, NAME[4] or NAME[4:84], as in Python; got {text!r}."
            ) from None

    def _for_each_level(self, key: str, values: tuple[Any, ...], levels: int) -> tuple[Any, ...]:
        if len(values) != levels:
            raise self.config_error(key, f"there are {levels} levels, but {key} has {len(values)}.")
        return values

    def _cell_anchors(self, levels: int) -> list[int]:
        stated = self.anchors_per_cell or 1
        if isinstance(stated, tuple):
            counts = list(self._for_each_level("anchors_per_cell", stated, levels))
        else:
            counts = [stated] * levels
        if max(counts) > _MOST_ANCHORS:
            problem = f"a cell may have {_MOST_ANCHORS} anchors at most, got {max(counts)}."
            raise self.config_error("anchors_per_cell", problem)
        if self.anchor_sizes is None:
            return counts
        sized = list(map(len, self._for_each_level("anchor_sizes", self.anchor_sizes, levels)))
        if 0 in sized or (self.anchors_per_cell and sized != counts):
            problem = (
                f"anchor_sizes lists {sized} anchors for each cell, and there must be {counts}."
            )
            raise self.config_error("anchor_sizes", problem)
        return sized

    def _conflicts(self, levels: int) -> list[tuple[str, object, str]]:
        """An option, whether it is wrong, and why."""
        no_grid, box, shape = self.strides is None, self.box, self.keypoint_shape
        squashed, turned = box in ("darknet", "yolov5"), self.angles is not None
        priors = not no_grid or self.anchors is not None
        lowest, highest = self.angle_range or (0, math.inf)
        return [
            (
                "anchors",
                self.anchors and self.anchor_sizes,
                "give anchors or anchor_sizes, not both.",
            ),
            ("anchor_sizes", self.anchor_sizes and no_grid, "anchor_sizes needs strides."),
            (
                "sizes",
                self.sizes and (self.anchors or self.anchor_sizes or box == "bins"),
                "sizes is for a head without anchors or bins.",
            ),
            ("peaks", self.peaks and no_grid, "peaks needs strides."),
            ("box", squashed and not self.anchor_sizes, f"box: {box} needs anchor_sizes."),
            (
                "box",
                box not in ("corners", "centre_size") and not priors,
                f"box: {box} needs priors. Set strides or anchors.",
            ),
            (
                "centre_range",
                self.centre_range and not squashed,
                "centre_range is for box: darknet and yolov5.",
            ),
            (
                "space",
                self.space == "unit" and not no_grid and self.anchors is None,
                "strides are in pixels, so boxes on their grids are not in 0..1.",
            ),
            ("labels", self.labels and levels > 1, "labels are for a head of one level."),
            (
                "geometric_mean",
                self.geometric_mean and not self.objectness,
                "geometric_mean needs objectness.",
            ),
            (
                "keypoints",
                self.keypoints and (not shape or shape[1] not in (2, 3)),
                "keypoints needs keypoint_shape: their number, then 2 or 3.",
            ),
            ("clip", turned and self.clip, "clip is for upright boxes."),
            (
                "keypoint_origin",
                turned and self.keypoint_origin == "box",
                "keypoint_origin: box is for upright boxes.",
            ),
            ("angle_range", lowest == highest, "angle_range must have two different ends."),
        ]
