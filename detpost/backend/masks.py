"""From small maps to run lengths. See csrc/common/masks/masks.h."""

from typing import NamedTuple

import numpy as np

from detpost.backend.call import begin
from detpost.backend.extension import native
from detpost.base.arrays import Array


class Maps(NamedTuple):
    """`values` is (B, sources, channels, H, W). An axis of length 1 may serve every row."""

    values: Array
    by_source: bool
    by_label: bool
    activated: bool
    bordered: bool
    threshold: float
    factors: tuple[float, float]
    """Scale and zero point."""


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
    call, rows = begin(maps.values, device), len(columns[0])
    address, code, (image, source, channel, line, column) = call.quantised(maps.values)
    image *= len(maps.values) > 1
    view = native.View(address, code, image, source, channel, column).quantised(*maps.factors)
    _, sources, channels, height, width = maps.values.shape
    absent = native.View(0, 0, 0, 0, 0, 0)
    tables = [
        absent if t is None else call.table(t) for t in (coefficients, boxes, windows, frames)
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
