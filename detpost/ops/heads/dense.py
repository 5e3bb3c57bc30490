"""One head for single-stage detectors. Its options describe the network."""

import math
import pickle
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from detpost.backend import views
from detpost.backend.boxes import BOX_FORMATS, box_spec
from detpost.backend.engine import Engine
from detpost.backend.plan import Form
from detpost.base.arrays import contiguous, is_traced
from detpost.base.layout import Layouts
from detpost.detections import Detections
from detpost.ops.engine_head import EngineHead, Rows, Tail
from detpost.ops.heads.anchors import grid_size, input_size
from detpost.ops.heads.channels import Part, Reader, Source
from detpost.ops.heads.dense_options import BOXES, MASK_COEFFICIENTS, DenseOptions
from detpost.ops.input_checks import (
    activation_warnings,
    angle_warnings,
    box_warnings,
    fraction_warnings,
)
from detpost.ops.stage import FACTOR_SUFFIXES, Arrays

_CHANNELS = {"sizes": 2, "objectness": 1, "labels": 1, "angles": 1}
_CHANNELS_3D = {**_CHANNELS, "sizes": 3, "angles": 2, "elevations": 1}


class _Level(NamedTuple):
    height: int
    width: int
    anchors: int
    first_row: int

    @property
    def end(self) -> int:
        return self.first_row + self.height * self.width * self.anchors


class Dense(DenseOptions, EngineHead):
    """Any single-stage detector, decoded or not, quantised or not, with keypoints or masks.

    The options say where each role's values lie, which priors they count from, and how boxes and
    scores are encoded. docs/detectors.md leads from an export to its options. Cells run line by
    line. The source index is (cell × anchors + anchor), running on from level to level.
    """

    name = "dense"
    inputs = {"input_hw": "(2,), height and width of the network's input, unless it is an option"}

    def check(self) -> None:
        super().check()
        own = [source.array for sources in self.sources.values() for source in sources]
        stored = [self.anchors] if self.anchors else []
        self._own = tuple(dict.fromkeys(own))
        vars(self)["required"] = (*self._own, *stored)
        self.check_quantised_names(self.required)
        self._read = [n + end for n in self.required for end in ("", *FACTOR_SUFFIXES)]

    @classmethod
    def shared(cls, options: Mapping[str, Any]) -> "Dense":
        """Its options hold lists, and checking them takes longer than a small call."""
        try:
            return _shared(pickle.dumps(options))
        except (TypeError, AttributeError, pickle.PicklingError):
            return cls(**options)

    def reads(self, name: str) -> bool:  # type: ignore[override]
        return name in self._read or name in self.inputs

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        reader = self._reader(arrays)
        frame = self._frame(arrays, reader)
        levels = self._levels(reader, frame)
        leader = self._own[0]
        measure = self.overlap, self.compare, self.reach
        spec = box_spec(self._box_format(), False, False, self.angle, *measure)
        images = reader.extent(leader, levels[0].anchors).images
        engine = Engine(arrays[leader], images, spec, device)
        engine.frame = frame
        parts = {role: self._parts(engine, reader, role, levels) for role in self.sources}
        self._score(engine, reader, parts["scores"][0].channels)
        self._decode(engine, reader, parts["boxes"][0].channels)
        if self.origin:
            engine.spec.set_solid(parts["elevations"][0].view, *self.origin, self.cosine_first)
        for at, level in enumerate(levels):
            view = {role: each[at].view for role, each in parts.items()}
            step = self.strides[at] if self.strides else 0.0
            engine.spec.add_level(
                level.height * level.width,
                view["boxes"],
                view["scores"],
                level.anchors,
                view.get("sizes") or self._anchors(engine, arrays, reader, levels, at),
                view.get("angles"),
                view.get("objectness"),
                level.width if self.strides else 0,
                step,
                step,
            )
        if self.labels:
            engine.read_labels(parts["labels"][0].view)
        if self.pre_nms_top_n is not None and len(levels) > 1:
            engine.spec.set_per_level(False)
        self._carry(engine, parts)
        return engine

    def suppresses_above(self) -> float | None:
        return self.threshold(self.iou_threshold)

    def run(self, arrays: Arrays, device: str | None, form: Form, tail: Tail | None = None) -> Rows:
        if form == "padded" and (self.keypoints or self.mask_coefficients or self.carry):
            problem = "padded=True has no place for keypoints, mask_coefficients or carry."
            raise self.config_error("", problem)
        return super().run(arrays, device, form, tail)

    def detections(self, rows: Rows, arrays: Arrays) -> Detections:
        if not rows.carried:
            return super().detections(rows, arrays)
        *fields, carried = rows.fields
        detections, first = super().detections(rows._replace(fields=fields), arrays), 0
        for role, size in rows.carried:
            values, first = contiguous(carried[:, first : first + size]), first + size
            if role == "keypoints":
                detections.keypoints = values.reshape(len(values), size // 3, 3)
            else:
                single = size == 1 and role != MASK_COEFFICIENTS
                detections.row_extras[role.removeprefix("row.")] = (
                    values[:, 0] if single else values
                )
        return detections

    def box_columns(self, arrays: Arrays) -> tuple[int, str]:
        return BOX_FORMATS[self._box_format()], "float32"

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        return dict.fromkeys(self._own, self._reader(arrays).batched)

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        reader = self._reader(arrays)
        levels = self._levels(reader, self._frame(arrays, reader))
        return reader.extent(self._own[0], levels[0].anchors).images, levels[-1].end

    def input_warnings(self, arrays: Arrays) -> list[str]:
        reader = self._reader(arrays)

        def values(role: str) -> list[Any]:
            pairs = zip(self.sources[role], self.cell_anchors, strict=False)
            return [reader.values(role, source, anchors) for source, anchors in pairs]

        hint = "If they are logits, set activation; else check the channels of scores."
        threshold = self.score_threshold
        warnings = activation_warnings(
            self.name, self.activation, values("scores"), threshold, hint
        )
        warnings += self.unread_variances(arrays)
        if not (self.strides or self.anchors or self.variances or self.sizes):
            boxes = values("boxes")[0].reshape(-1, 4).astype(np.float32)
            stated = "xyxy" if self.box == "corners" else "cxcywh"
            warnings += box_warnings(self.name, boxes, stated, False)
            if self.space == "network":
                warnings += fraction_warnings(self.name, boxes, "If they are, set space: unit.")
        if self.angles and not (self.angle_range or self.elevations):
            warnings += angle_warnings(self.name, values("angles")[0], self.given.get("angle"))
        if self.labels:
            fractions = np.abs(np.modf(values("labels")[0].astype(np.float32))[0])
            if (np.abs(fractions - 0.5) < 0.25).any():
                warnings.append(
                    f"{self.name}: some labels are far from whole numbers. Check labels."
                )
        return warnings + [
            f"{self.name}: {name} holds {arrays[name].dtype} and has no scale, so it is taken as "
            f"it is. If it is quantised, save {name}_scale and {name}_zero_point, or set "
            "quantisation."
            for name in self.required
            if arrays[name].dtype.kind in "iu" and arrays[name].itemsize <= 2
            if name not in [each.array for each in self.sources.get("labels", ())]
            if self.factors(arrays, name) is None
        ]

    def _box_format(self) -> str:
        return "box3d" if self.elevations else "rotated" if self.angles else "xyxy"

    def _reader(self, arrays: Arrays) -> Reader:
        return Reader(self, arrays, self.layout, self._own[0])

    def _frame(self, arrays: Arrays, reader: Reader) -> tuple[int, int] | None:
        """The size of the network's input, if the head needs it or its maps tell it."""
        if self.elevations:
            return None
        needed = (self.clip and self.space != "unit") or (self.strides and not reader.has_maps)
        size = self.input_hw
        if size is None and (needed or self.strides):
            size = input_size(self, arrays)
        if size is None and self.strides and reader.has_maps:
            per_level = zip(self.sources["boxes"], self.cell_anchors, self.strides, strict=True)
            sizes = {
                tuple([round(side * step) for side in reader.extent(source.array, anchors)[1:3]])
                for source, anchors, step in per_level
            }
            size = sizes.pop() if len(sizes) == 1 else None  # type: ignore[assignment]
        if size is None and needed:
            raise self.input_error(
                "the size of the network's input is not known. Set the option input_hw, such as "
                "[640, 640], or save an array of that name."
            )
        return size

    def _levels(self, reader: Reader, frame: Any) -> list[_Level]:
        levels: list[_Level] = []
        slack = 0
        for at, anchors in enumerate(self.cell_anchors):
            name = self._source("boxes", at).array
            _, height, width, _ = reader.extent(name, anchors)
            if self.strides and frame is None:  # The other levels must then go with the first.
                frame = height * self.strides[0], width * self.strides[0]
                slack = 1
            if self.strides and frame:
                step = self.strides[at]
                cells = grid_size(frame, (step, step))
                if not reader.has_maps:
                    height, width = cells
                elif not (-slack <= cells[0] - height <= 1 and -slack <= cells[1] - width <= 1):
                    detail = f"with {cells[0]} × {cells[1]} cells, for {frame} at stride {step:g}"
                    raise reader.misfit(name, detail, "Check strides, input_hw and layout.")
            elif not reader.has_maps:
                width //= anchors
            levels.append(_Level(height, width, anchors, levels[-1].end if levels else 0))
        return levels

    def _source(self, role: str, level: int) -> Source:
        return self.sources[role][min(level, len(self.sources[role]) - 1)]

    def _parts(self, engine: Engine, reader: Reader, role: str, levels: list[_Level]) -> list[Part]:
        parts, joined = [], len(self.sources[role]) < len(levels)
        wanted = (_CHANNELS_3D if self.elevations else _CHANNELS).get(role)
        if role == "keypoints" and self.keypoint_shape:
            wanted = math.prod(self.keypoint_shape)
        elif role == "boxes" and self.box != "bins":
            wanted = 2 if self.sizes else 4
        elif role == "scores" and self.labels:
            wanted = 1
        for at, level in enumerate(levels):
            source = self._source(role, at)
            extent = reader.extent(source.array, level.anchors)
            rows = levels[-1].end if joined else level.end - level.first_row
            if extent[:3] != (engine.images, *(level[:2] if reader.has_maps else (1, rows))):
                size = (
                    f"H × W = {level.height} × {level.width}" if reader.has_maps else f"N = {rows}"
                )
                grids = self.strides and not reader.has_maps
                why = f"as input_hw {engine.frame} and strides give" if grids else "like the boxes"
                raise reader.misfit(source.array, f"with B = {engine.images} and {size}, {why}")
            parts.append(reader.part(engine, role, source, level.anchors, level.first_row * joined))
            wanted = wanted or parts[0].channels
            if (picked := parts[-1].channels) != wanted:
                hint = f"The option {role} picks {picked} of them."
                raise reader.misfit(source.array, f"with {wanted} channels of {role}", hint)
        return parts

    def _score(self, engine: Engine, reader: Reader, classes: int) -> None:
        first, last = self.background == "first", self.background == "last"
        if classes <= first + last:
            raise reader.misfit(self.sources["scores"][0].array, "with a class and the background")
        engine.score(
            classes,
            self.activation,
            multi_label=self.multi_label,
            skip_first=first,
            skip_last=last,
            label_shift=-first,
            geometric_mean=self.geometric_mean,
        )

    def _decode(self, engine: Engine, reader: Reader, channels: int) -> None:
        if self.box == "bins" and (channels % 4 or channels < 8):
            detail, hint = (
                "with 2 or more bins for each of 4 sides",
                f"boxes picks {channels} channels.",
            )
            raise reader.misfit(self.sources["boxes"][0].array, detail, hint)
        most = math.inf if self.max_log_scale is None else self.max_log_scale
        engine.decode("dense", variances=self.variances, max_log_scale=most)
        lowest, highest = self.angle_range or (0.0, 0.0)
        engine.encode(
            BOXES[self.box],
            self.anchor_format if self.anchors else "sizes",
            max(channels // 4, 1),
            self.y_first,
            self.box_unit == "pixel",
            self.sizes is not None,
            self.grid_offset if self.strides else 0.0,
            self.centre_range or (2.0 if self.box == "yolov5" else 1.0),
            lowest,
            highest - lowest,
            self.peaks,
        )
        sizes, unit = None, self.space == "unit"
        if self.clip and engine.frame and not unit:
            sizes = views.View(engine.constant(np.array(engine.frame, np.float32)), 0, 0, 0, 0, 1)
        least = -math.inf if self.min_size is None else self.min_size
        engine.spec.set_clipping(sizes, self.clip and unit, least)

    def _anchors(
        self, engine: Engine, arrays: Arrays, reader: Reader, levels: list[_Level], at: int
    ) -> views.View | None:
        if self.anchor_sizes:
            order = -1 if self.y_first else 1
            values = [value for size in self.anchor_sizes[at] for value in (0, 0, *size[::order])]
            return views.cell_anchors(engine, tuple(values), 4)
        if self.anchors is None:
            return None
        stored, rows = self.need(arrays, self.anchors), levels[-1].end
        if tuple(stored.shape) not in ((rows, 4), (1, rows, 4)):
            raise self.wrong_shape(self.anchors, stored, f"({rows}, 4), an anchor for each row")
        view = reader.stored_anchors(engine, self.anchors, levels[at].anchors)
        return view.moved(levels[at].first_row, 0)

    def _carry(self, engine: Engine, parts: dict[str, list[Part]]) -> None:
        for role, each in parts.items():
            levels = [part.view for part in each]
            if role == "keypoints" and self.keypoint_shape:
                offset = self.grid_offset if self.keypoint_offset is None else self.keypoint_offset
                engine.carry(
                    role,
                    levels,
                    *self.keypoint_shape,
                    from_box=self.keypoint_origin == "box",
                    activated=self.keypoint_activation == "sigmoid",
                    scale=self.keypoint_scale,
                    grid_offset=offset if self.strides else 0.0,
                )
            elif role == MASK_COEFFICIENTS or role.startswith("row."):
                engine.carry(role, levels, each[0].channels)


@lru_cache(maxsize=256)
def _shared(options: bytes) -> Dense:
    return Dense(**pickle.loads(options))


def dense(
    arrays: Mapping[str, Any], *, padded: bool = False, device: str | None = None, **options: Any
) -> Any:
    """The `dense` stage: `Detections`, or `PaddedDetections` with `padded`.

    `arrays` maps the names that the options use to arrays. `layout`, `boxes`, `scores` and `box`
    are required.
    """
    if not hasattr(arrays, "items"):
        raise Dense(**options).input_error("it takes a mapping of names to arrays.")
    if not padded and is_traced(next(iter(arrays.values()), None)):
        from detpost.ops import traced

        return traced.outside_the_graph(Dense.call, arrays, options, device, False)
    return Dense.call(arrays, options, device, padded)
