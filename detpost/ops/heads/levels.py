"""Finding the levels of a feature pyramid among a head's arrays, and checking their shapes."""

import math
from typing import Any, NamedTuple

from detpost.base.arrays import Array
from detpost.base.layout import Layout
from detpost.ops.engine_head import EngineHead
from detpost.ops.stage import Arrays


class Level(NamedTuple):
    """One feature map. Its arrays are (B, channels, H, W), or rows of (B, rows, columns)."""

    suffix: str
    scores: Layout
    deltas: Layout
    centerness: Layout | None
    rows: int
    classes: int
    grid: tuple[int, int] | None = None
    anchors: int = 1
    """For each cell of the grid."""
    first_row: int = 0
    """In a table that holds several levels."""

    def on(self, grid: tuple[int, int] | None) -> "Level":
        """A table's level, once its grid is known."""
        return self._replace(grid=grid, anchors=max(1, self.rows // math.prod(grid)) if grid else 1)


def by_level(**arrays: Array) -> dict[str, Array]:
    """Names the arrays of a Python call. A list of arrays is a pyramid, finest level first."""
    named: dict[str, Array] = {}
    for name, value in arrays.items():
        if isinstance(value, (list, tuple)) and value and getattr(value[0], "ndim", 0) > 0:
            for level, array in enumerate(value):
                named[f"{name}_{level}" if len(value) > 1 else name] = array
        elif value is not None:
            named[name] = value
    return named


def level_suffixes(head: EngineHead, arrays: Arrays) -> list[str]:
    """`_0`, `_1` and so on; or one empty suffix. A level that any array names must be complete."""
    if arrays.get("scores") is not None:
        return [""]
    numbers = {name.rpartition("_")[2] for name in arrays if head.base_name(name) != name}
    return [f"_{level}" for level in range(len(numbers))] or [""]


def is_table(scores: Layout, deltas: Layout, columns: int) -> bool:
    """Three axes are (B, rows, columns), or one image's (channels, H, W)."""
    if deltas.ndim != 3:
        return deltas.ndim == 2
    # With as many channels in both, 4 cells wide, only the anchors could tell; rows win.
    return deltas.shape[2] == columns and scores.shape[:2] == deltas.shape[:2]


def read_level(head: EngineHead, arrays: Arrays, suffix: str, columns: int) -> Level:
    """`columns` is the number of deltas for each anchor."""
    scores, deltas = head.need(arrays, "scores" + suffix), head.need(arrays, "deltas" + suffix)
    if is_table(scores, deltas, columns):
        return _table_level(head, arrays, suffix, columns)
    if scores.ndim != 4 or deltas.ndim != 4:
        scores = head.batch(arrays, "scores" + suffix, 4, "(B, channels, H, W)")
        deltas = head.batch(arrays, "deltas" + suffix, 4, f"(B, {columns}A, H, W)")
    images, channels, height, width = scores.shape
    anchors = deltas.shape[1] // columns
    fits = deltas.shape == (images, anchors * columns, height, width)
    if not (fits and anchors and channels and channels % anchors == 0):
        last = scores.shape[:3] == deltas.shape[:3] and scores.shape != deltas.shape
        hint = "The channels look last; they must come before H and W." * last
        expected = f"({images}, {columns}A, {height}, {width}) for the A anchors of scores{suffix}"
        raise head.wrong_shape("deltas" + suffix, deltas, f"{expected} {tuple(scores.shape)}", hint)
    centerness, shape = None, (images, anchors, height, width)
    if "centerness" in head.inputs:
        centerness = head.batch(arrays, "centerness" + suffix, 4, "(B, A, H, W)")
        if centerness.shape != shape:
            raise head.wrong_shape("centerness" + suffix, centerness, str(shape))
    rows, classes = height * width * anchors, channels // anchors
    return Level(suffix, scores, deltas, centerness, rows, classes, (height, width), anchors)


def _table_level(head: EngineHead, arrays: Arrays, suffix: str, columns: int) -> Level:
    deltas = head.batch(arrays, "deltas" + suffix, 3, f"(B, rows, {columns})")
    images, rows, width = deltas.shape
    if width != columns:
        raise head.wrong_shape("deltas" + suffix, deltas, f"(B, rows, {columns})")

    def table(name: str) -> Any:
        given = head.need(arrays, name)
        if given.shape == (images, rows) or (images == 1 and given.shape == (rows,)):
            return given.reshape(images, rows, 1)
        array = given[None] if given.ndim == 2 else given
        if array.ndim != 3 or array.shape[:2] != (images, rows) or not array.shape[2]:
            raise head.wrong_shape(
                name, given, f"({images}, {rows}, columns) to go with the deltas"
            )
        return array

    scores = table("scores" + suffix)
    centerness = table("centerness" + suffix) if "centerness" in head.inputs else None
    if centerness is not None and centerness.shape[2] != 1:
        raise head.wrong_shape("centerness" + suffix, centerness, f"({images}, {rows}, 1)")
    return Level(suffix, scores, deltas, centerness, rows, scores.shape[2])
