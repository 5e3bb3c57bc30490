"""Overlaps of two sets of boxes."""

from typing import Any

from detpost.backend.boxes import BOX_FORMATS, SYMMETRIC_MEASURES, is_wide, overlaps
from detpost.base.arrays import Array, as_array, astype, is_traced
from detpost.base.errors import InputError
from detpost.base.options import Choice, option
from detpost.ops.box_options import SolidOptions


class Iou(SolidOptions):
    name = "iou"

    overlap: str = option(
        "iou", Choice(*SYMMETRIC_MEASURES, "iof"), "Also iof, the intersection over the first box."
    )

    def read(self, name: str, boxes: Array) -> tuple[Array, str]:
        """(N, k) boxes, and their format."""
        if boxes.ndim != 2:
            if tuple(boxes.shape) != (0,):
                raise InputError(
                    f"iou: {name} must have shape (N, columns), got {tuple(boxes.shape)}."
                )
            boxes = boxes.reshape(0, BOX_FORMATS[self.box_format or "xyxy"])
        return boxes, self.format_of(name, boxes)

    def measure(self, a: Array, b: Array, paired: bool, device: str | None) -> Array:
        (a, box_format), (b, other_format) = self.read("a", a), self.read("b", b)
        if other_format != box_format or (paired and a.shape[0] != b.shape[0]):
            need = "the same shape, to be paired" if paired else "the same columns"
            raise InputError(
                f"iou: a and b must have {need}; got {tuple(a.shape)} and {tuple(b.shape)}."
            )
        wide = is_wide(a) or is_wide(b)
        if wide:  # integers would otherwise pass through float32
            a, b = astype(a, "float64"), astype(b, "float64")
        return overlaps(a, b, self.spec_of(box_format, wide), paired, device)


def iou(
    a: Array, b: Array, *, paired: bool = False, device: str | None = None, **options: Any
) -> Array:
    """The (N, M) overlaps of boxes `a` (N, k) and `b` (M, k); with `paired`, (N,) row by row.

    Options: `box_format`, `angle`, `pixel_offset`, `overlap`, `compare` and `radius`, as in the
    `nms` stage. `overlap` may also be iof, the intersection over the box of `a`. The result is
    float64 if either input is, else float32. It is 0 for boxes that do not intersect, have a side
    of zero or less, or are not finite. Rotated, quad and 3D IoU are symmetric, within 1e-4 of the
    exact value, and exactly 1 for identical boxes.
    """
    if is_traced(a):
        from detpost.ops import traced

        return traced.iou(a, b, paired, options, device)
    return Iou.shared(options).measure(as_array(a), as_array(b), paired, device)
