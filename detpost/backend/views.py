"""The layouts in which networks leave their outputs, each as a View: no array is rearranged.

A View has the axes (image, cell, anchor, column); see csrc/common/view.h.
"""

import numpy as np

from detpost.backend.buffers import Located
from detpost.backend.engine import Engine
from detpost.backend.extension import native
from detpost.base.layout import Layout

View = native.View


def per_row(located: Located, anchors: int = 1) -> View:
    """([B,] rows): one value for each row."""
    address, code, strides = located
    image = strides[0] if len(strides) == 2 else 0
    return View(address, code, image, strides[-1] * anchors, strides[-1], 0)


def table(located: Located, anchors: int = 1) -> View:
    """([B,] rows, columns), with `anchors` adjacent rows for each cell."""
    address, code, strides = located
    row = strides[-2]
    image = strides[0] if len(strides) == 3 else 0
    return View(address, code, image, row * anchors, row, strides[-1])


def transposed(located: Located) -> Located:
    """The same array with its last two axes swapped."""
    address, code, strides = located
    return address, code, (*strides[:-2], strides[-1], strides[-2])


def planes(engine: Engine, array: Layout, anchor_step: int, column_step: int = 1) -> View:
    """(B, channels, H, W), in which channel = anchor * anchor_step + column * column_step."""
    address, code, (image, channel, line, cell) = engine.numbers(array)
    height, width = array.shape[2:]
    if width == 1:
        cell = line
    elif height > 1 and line != cell * width:  # a crop, or H and W swapped in memory
        flat = array.reshape(*array.shape[:2], height * width)
        address, code, (image, channel, cell) = engine.numbers(flat)
    return View(address, code, image, cell, channel * anchor_step, channel * column_step)


def grid(engine: Engine, array: Layout) -> View:
    """(H, W, anchors, columns), the same for every image."""
    address, code, (line, cell, anchor, column) = engine.numbers(array)
    if line != cell * array.shape[1]:
        flat = array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
        address, code, (cell, anchor, column) = engine.numbers(flat)
    return View(address, code, 0, cell, anchor, column)


def per_image(located: Located, repeated: bool) -> View:
    """(B, columns); or, if `repeated`, one row of columns for all images and all their rows."""
    address, code, strides = located
    return View(address, code, 0 if repeated else strides[0], 0, 0, strides[-1])


def cell_anchors(engine: Engine, values: tuple[float, ...], columns: int) -> View:
    """The anchors of one cell, one after another, repeated in every cell."""
    with np.errstate(over="ignore"):  # The engine knows what to do with an infinite anchor.
        return View(engine.constant(np.array(values, np.float32)), 0, 0, 0, columns, 1)


def flattened(located: Located, columns: int) -> View:
    """([B,] rows * columns): a table whose rows follow each other on one axis."""
    address, code, strides = located
    step = strides[-1]
    return View(address, code, strides[0] if len(strides) == 2 else 0, step * columns, 0, step)
