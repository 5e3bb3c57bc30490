"""From small maps to run lengths. See csrc/common/masks/masks.h."""

from typing import NamedTuple

import numpy as np

from detpost.backend.call import begin
from detpost.backend.extension import native
from detpost.base.arrays import Array

_ABSENT = native.View(0, 0, 0, 0, 0, 0)


class Maps(NamedTuple):
    """`values` is (B, sources, channels, H, W). An axis of length 1 may serve every row.

    It may lack the sources if they are not picked from, or else the channels.
    """

    values: Array
    by_source: bool
    by_label: bool
    activated: bool
    bordered: bool
    threshold: float
    factors: tuple[float, float]
    """Scale and zero point."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.on_five_axes(self.values.shape, 1)

    def on_five_axes(self, numbers: tuple[int, ...], missing: int) -> tuple[int, ...]:
        at = 1 + self.by_source
        return numbers if len(numbers) == 5 else (*numbers[:at], missing, *numbers[at:])


def rasterise(
    maps: Maps,
    coefficients: Array,
    boxes: Array,
    windows: Array,
    frames: Array,
    columns: tuple[Array, Array, Array],
    device: str | None,
) -> tuple[Array, Array] | None:
    """Run lengths and their offsets, on the host. None if a row has no map, or no valid frame.

    `columns` are the image index, source index and label of each of at least one row.
    """
    call, rows = begin(maps.values, device), columns[0].shape[0]
    address, code, strides = call.quantised(maps.values)
    image, source, channel, line, column = maps.on_five_axes(strides, 0)
    images, sources, channels, height, width = maps.shape
    image *= images > 1
    view = native.View(address, code, image, source, channel, column).quantised(*maps.factors)
    tables = [
        _ABSENT if t is None else call.table(t) for t in (coefficients, boxes, windows, frames)
    ]
    params = native.MaskParams(
        view,
        line,
        height,
        width,
        sources * maps.by_source,
        channels * maps.by_label,
        0 if coefficients is None else channels,
        maps.activated,
        maps.bordered,
        maps.threshold,
        rows,
        tables,
        [call.dense(each, "int64") for each in columns],
    )
    offsets = np.empty(rows + 1, np.int64)
    block = call.run(native.find_masks, params, native.address_of(offsets))
    call.finish()
    return None if block is None else (np.ndarray(offsets[-1:], np.uint32, block), offsets)
