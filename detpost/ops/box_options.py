"""Reading a table of plain boxes: which format, and which type."""

from detpost.backend.boxes import BOX_FORMATS, BoxSpec, box_spec
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.options import Options
from detpost.ops import common_options

GIVEN_ANGLE = "__angle__"
"""A scalar among a text file's arrays: the unit that its angles were read in. Never saved."""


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
        elif boxes.ndim >= 2 and boxes.shape[-2] in BOX_FORMATS.values():
            problem = "The coordinates must be on the last axis: transpose it."
        else:
            problem = (
                "A box has 4 columns, 5 if rotated, or 8 if a quad. For a network's raw output, "
                "`detpost inspect` tells which stage reads it."
            )
        raise InputError(f"{self.name}: {name} has shape {tuple(boxes.shape)}. {problem}")

    def spec_of(self, box_format: str, wide: bool) -> BoxSpec:
        if self.pixel_offset and BOX_FORMATS[box_format] != 4:
            raise self.config_error(
                "pixel_offset", f"pixel_offset is for upright boxes, not {box_format}."
            )
        return box_spec(box_format, wide, self.pixel_offset, self.angle, self.overlap)
