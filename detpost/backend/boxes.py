"""How rows of numbers are read as boxes, and the overlaps of two tables of them."""

import math
from functools import lru_cache

from detpost.backend.call import begin
from detpost.backend.extension import native
from detpost.base.arrays import Array, is_floating
from detpost.base.errors import ConfigError

# The orders are those of BoxFormat and Measure in csrc/common/overlap/geometry.h.
BOX_FORMATS = {"xyxy": 4, "xywh": 4, "cxcywh": 4, "rotated": 5, "quad": 8, "box3d": 7}
"""Each with its number of columns."""
MEASURES = ("iou", "ios", "diou", "iof", "closeness", "probiou")
SYMMETRIC_MEASURES = (*MEASURES[:3], "probiou")
COMPARISONS = ("volume", "footprint", "distance")
"""Of 3D boxes. By distance, the measure is their closeness: 1 - distance / radius."""
ANGLES = {
    "cw_degrees": 1.0,
    "ccw_degrees": -1.0,
    "cw_radians": 180 / math.pi,
    "ccw_radians": -180 / math.pi,
}
"""Each with the factor that takes it to clockwise degrees."""

_FORMAT_CODES = {name: code for code, name in enumerate(BOX_FORMATS)}


class BoxSpec(native.BoxSpec):
    """With `wide`, boxes and overlaps are float64; otherwise float32."""

    __slots__ = ("columns", "dtype")

    def __init__(
        self,
        box_format: str = "xyxy",
        wide: bool = False,
        pixel_offset: bool = False,
        angle: str = "cw_degrees",
        measure: str = "iou",
        compare: str = "volume",
        radius: float = 0.0,
    ) -> None:
        if measure == "probiou" and box_format != "rotated":
            raise ConfigError(f"overlap: probiou is for rotated boxes, not {box_format}.")
        code, unit = _FORMAT_CODES[box_format], ANGLES[angle]
        how = MEASURES.index("closeness" if compare == "distance" else measure)
        super().__init__(code, wide, pixel_offset, unit, how, compare == "footprint", radius)
        self.columns, self.dtype = BOX_FORMATS[box_format], "float64" if wide else "float32"


box_spec = lru_cache(256)(BoxSpec)
"""There are few specs and none ever changes, so calls share them."""


def is_wide(boxes: Array) -> bool:
    """Whether the boxes are float64, or wider."""
    return boxes.dtype.itemsize >= 8 and is_floating(boxes)


def overlaps(a: Array, b: Array, spec: BoxSpec, paired: bool, device: str | None) -> Array:
    call = begin(a, device, waits=False)
    rows_a, rows_b = a.shape[0], b.shape[0]
    view_a, view_b = call.table(a), call.table(b)
    out, address = call.empty((rows_a,) if paired else (rows_a, rows_b), spec.dtype)
    call.run(native.iou, spec, view_a, rows_a, view_b, rows_b, paired, address)
    call.finish()
    return out
