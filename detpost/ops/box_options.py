"""Reading a table of plain boxes: which format, and which type."""

from collections.abc import Mapping
from typing import Any, TypeVar

from detpost.backend.boxes import BOX_FORMATS, BoxSpec, box_spec
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.options import Options
from detpost.ops import common_options

GIVEN_ANGLE = "__angle__"
"""A scalar among a text file's arrays: the unit that its angles were read in. Never saved."""

_Stage = TypeVar("_Stage", bound="BoxOptions")
_Threshold = TypeVar("_Threshold", bound=float | None)


class BoxOptions(Options):
    """The options that say how to read boxes and measure their overlap."""

    box_format: str | None = common_options.box_format()
    angle: str = common_options.angle()
    pixel_offset: bool = common_options.pixel_offset()
    overlap: str = common_options.overlap()

    def format_of(self, name: str, boxes: Array, spare_columns: int = 0) -> str:
        """The format of these boxes. With an explicit one, a few more columns may follow."""
        columns = boxes.shape[-1]
        if self.box_format is not None:
            wanted = BOX_FORMATS[self.box_format]
            if wanted <= columns <= wanted + spare_columns:
                return self.box_format
            problem = f"box_format {self.box_format} needs {wanted} columns."
        elif columns == 4:
            return "xyxy"
        elif columns == 8:
            return "quad"
        elif columns == 5:
            upright = "set box_format to xyxy" + " and pass the first four" * (not spare_columns)
            problem = (
                "For rotated boxes (cx, cy, w, h, angle), set box_format to rotated. "
                f"For rows of x1, y1, x2, y2, score, {upright}."
            )
        elif columns == 6 and spare_columns:
            problem = (
                "For rows of x1, y1, x2, y2, score, label, set box_format to xyxy. "
                "For rows of cx, cy, w, h, angle, score, set it to rotated."
            )
        elif 7 <= columns <= 7 + spare_columns and (
            boxes.ndim < 2 or boxes.shape[-2] not in (4, 5)
        ):
            problem = "For 3D boxes (x, y, z, length, width, height, yaw), set box_format to box3d."
        elif boxes.ndim >= 2 and boxes.shape[-2] in (4, 5, 8):
            problem = "The coordinates must be on the last axis: transpose it."
        else:
            problem = (
                "A box has 4 columns, 5 if rotated, 7 in 3D, or 8 if a quad. For a network's raw "
                "output, `detpost inspect` tells which stage reads it."
            )
        raise InputError(f"{self.name}: {name} has shape {tuple(boxes.shape)}. {problem}")

    def given_angle(self) -> dict[str, str]:
        """The option `angle` if it was given, to pass on."""
        return {"angle": self.angle} if "angle" in self.given else {}

    def for_results(self: _Stage, box_format: str) -> _Stage:
        """The same stage for boxes in a result's own form."""
        given = {key: value for key, value in self.given.items() if key != "angle"}
        return type(self)(**{**given, "box_format": box_format})

    def spec_of(self, box_format: str, wide: bool) -> BoxSpec:
        return box_spec(*self.reading(box_format, wide))

    def reading(self, box_format: str, wide: bool) -> tuple[Any, ...]:
        """The first arguments of `BoxSpec`."""
        if box_format == "box3d" and self.given.get("angle", "ccw_radians") != "ccw_radians":
            problem = "a box3d's yaw is in radians, from x towards y. Convert it, and drop angle."
            raise self.config_error("angle", problem)
        if self.pixel_offset and BOX_FORMATS[box_format] != 4:
            raise self.config_error(
                "pixel_offset", f"pixel_offset is for upright boxes, not {box_format}."
            )
        return box_format, wide, self.pixel_offset, self.angle, self.overlap


class Comparison(Options):
    """The options that say how 3D boxes are compared."""

    compare: str = common_options.compare()
    radius: float | None = common_options.radius()
    class_radii: Mapping[int, float] | None = None

    def check(self) -> None:
        super().check()
        if self.compare != "distance":
            for name in ("radius", "class_radii"):
                if getattr(self, name) is not None:
                    raise self.config_error(name, f"{name} needs compare: distance.")
            return
        if self.radius is None:
            raise self.config_error("compare", "compare: distance needs a radius.")
        for name, plain in (("overlap", "iou"), ("class_iou_thresholds", None), ("eta", 1)):
            if (getattr(self, name, plain) or None) != plain:
                raise self.config_error(name, f"{name} does not go with compare: distance.")
        if self.class_radii and getattr(self, "class_agnostic", False):
            raise self.config_error("class_radii", "class_radii does not go with class_agnostic.")

    @property
    def reach(self) -> float:
        """The distance at which the kernels' overlap falls to 0."""
        return max([self.radius or 0.0, *(self.class_radii or {}).values()])

    def threshold(self, iou_threshold: _Threshold) -> _Threshold | float:
        """The overlap above which boxes match."""
        return iou_threshold if self.radius is None else 1 - self.radius / self.reach

    def class_thresholds(self) -> dict[int, float]:
        return {label: 1 - own / self.reach for label, own in (self.class_radii or {}).items()}


class SolidOptions(Comparison, BoxOptions):
    """For the stages that also take 3D boxes."""

    def spec_of(self, box_format: str, wide: bool) -> BoxSpec:
        if self.compare != "volume" and box_format != "box3d":
            raise self.config_error("compare", f"compare is for box3d, not {box_format}.")
        return box_spec(*self.reading(box_format, wide), self.compare, self.reach)
