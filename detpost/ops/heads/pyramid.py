"""Heads with anchors on the cells of one or more feature maps."""

import math
from typing import ClassVar

from detpost.backend import views
from detpost.backend.boxes import box_spec
from detpost.backend.engine import Engine
from detpost.backend.views import View
from detpost.base.arrays import to_numpy
from detpost.base.layout import Layout, Layouts
from detpost.ops.engine_head import EngineHead
from detpost.ops.heads.anchors import GeneratesAnchors, grid_size, input_size
from detpost.ops.heads.levels import Level, is_table, level_suffixes, read_level
from detpost.ops.input_checks import image_shape_warnings
from detpost.ops.stage import Arrays

GRID_INPUTS = {
    "level_sizes": "the rows of each level, if one table holds them all and anchors are stored",
    "strides": "for generated anchors; see the option",
    "input_hw": "(2,), height and width of the network's padded input, for generated anchors",
}


class PyramidHead(EngineHead, GeneratesAnchors):
    """Finds the levels among the arrays, and pairs each with its anchors."""

    delta_columns: ClassVar[tuple[int, ...]] = (4,)
    batch_ranks = {"image_shape": 2}
    pixel_offset: bool = False
    angle: str = "cw_degrees"

    def check_classes(self, level: Level) -> None:
        """Refuse a number of score columns that the head cannot have."""

    def start(self, arrays: Layouts, device: str | None) -> tuple[Engine, list[Level]]:
        columns, levels = self._read_levels(arrays)
        first = levels[0]
        for level in levels[1:]:
            if (level.scores.shape[0], level.classes) != (first.scores.shape[0], first.classes):
                raise self.input_error(
                    f"scores{level.suffix} has {level.scores.shape[0]} images and {level.classes} "
                    f"classes, but scores_0 has {first.scores.shape[0]} and {first.classes}."
                )
        if first.grid is None:
            levels = self._table_levels(arrays, levels)
        box_format = "xyxy" if columns == 4 else "rotated"
        if self.pixel_offset and columns == 5:
            raise self.config_error(
                "pixel_offset", "pixel_offset is for upright boxes, not rotated."
            )
        spec = box_spec(box_format, False, self.pixel_offset, self.angle)
        return Engine(first.scores, first.scores.shape[0], spec, device), levels

    def add_levels(self, engine: Engine, arrays: Layouts, levels: list[Level]) -> None:
        columns, before = engine.columns, 0
        total = sum([level.rows for level in levels])
        has_variances = "variances" in self.inputs and "variances" in map(self.base_name, arrays)
        for index, level in enumerate(levels):
            width, steps = 0, (0.0, 0.0)
            if self.anchor_sizes is None:
                anchors = self._stored(engine, arrays, "anchors", level, before, total)
            else:
                anchors, width, steps = self._generated(engine, arrays, levels, index)
            variances = None
            if has_variances:
                variances = self._stored(engine, arrays, "variances", level, before, total)
            centerness = None
            if level.centerness is not None:
                centerness = self._view(engine, level, level.centerness, 1)
            engine.spec.add_level(
                level.rows // level.anchors,
                self._view(engine, level, level.deltas, columns),
                self.score_view(engine, level),
                level.anchors,
                anchors,
                variances,
                centerness,
                width,
                steps[1],
                steps[0],
            )
            before += level.rows

    def box_columns(self, arrays: Arrays) -> tuple[int, str]:
        return self._columns(arrays, level_suffixes(self, arrays)[0]), "float32"

    def score_view(self, engine: Engine, level: Level) -> View:
        return self._view(engine, level, level.scores, level.classes)

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        axes, (columns, _) = super().batch_axes(arrays), self.box_columns(arrays)
        for suffix in level_suffixes(self, arrays):
            scores, deltas = (self.need(arrays, base + suffix) for base in ("scores", "deltas"))
            batched = deltas.ndim == (3 if is_table(scores, deltas, columns) else 4)
            names = (base + suffix for base in ("scores", "deltas", "centerness"))
            axes |= {name: batched for name in names if name in arrays}
        return axes

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        _, levels = self._read_levels(arrays)
        return levels[0].scores.shape[0], sum([level.rows for level in levels])

    def input_warnings(self, arrays: Arrays) -> list[str]:
        anchors = arrays.get("anchors_0", arrays.get("anchors"))
        if anchors is None or "image_shape" not in arrays:
            return super().input_warnings(arrays)
        return super().input_warnings(arrays) + image_shape_warnings(
            self.name, arrays["image_shape"], anchors
        )

    def _read_levels(self, arrays: Arrays) -> tuple[int, list[Level]]:
        suffixes = level_suffixes(self, arrays)
        columns = self._columns(arrays, suffixes[0])
        levels = [read_level(self, arrays, suffix, columns) for suffix in suffixes]
        self.check_classes(levels[0])
        return columns, levels

    def _columns(self, arrays: Arrays, suffix: str) -> int:
        """4, or 5 if the anchors are rotated."""
        if self.anchor_sizes is not None:
            return 4 if self.anchor_angles is None else 5
        name = "anchors" + suffix if "anchors" + suffix in arrays else "anchors"
        if arrays.get(name) is None:
            self.need(arrays, "scores" + suffix)
            raise self.input_error(
                f"there is no array 'anchors{suffix}'. Map it in the config (inputs: {{anchors"
                f"{suffix}: NAME}}), supply it with --with, or set anchor_sizes to generate it."
            )
        anchors = self.need(arrays, name)
        if anchors.ndim < 2 or anchors.shape[-1] not in self.delta_columns:
            raise self.wrong_shape(name, anchors, "(H, W, A, 4) or (HWA, 4)")
        return int(anchors.shape[-1])

    def _table_levels(self, arrays: Arrays, tables: list[Level]) -> list[Level]:
        """Tables do not show their grids, nor where one level ends and the next begins."""
        if self.anchor_sizes is not None:
            size, strides = input_size(self, arrays), self.level_strides(arrays, 0)
            if size is None or strides is None:
                raise self.input_error(
                    "anchors for a table of rows need both strides and input_hw."
                )
            grids: list[tuple[int, int] | None] = [grid_size(size, steps) for steps in strides]
            sizes = [
                math.prod(grid_size(size, steps)) * len(self.cell_anchors(i, len(strides), steps))
                for i, steps in enumerate(strides)
            ]
        elif len(tables) == 1 and arrays.get("level_sizes") is not None:
            sizes = to_numpy(arrays["level_sizes"]).reshape(-1).tolist()
            grids = [None] * len(sizes)
        else:
            return tables
        present = [table.rows for table in tables]
        whole = all(isinstance(size, int) and size >= 0 for size in sizes)
        if not (sizes and whole) or present not in (sizes, [sum(sizes)]):
            raise self.input_error(
                f"the levels should have {sizes} rows, but the arrays have {present}."
            )
        if len(tables) > 1:
            return [table.on(grid) for table, grid in zip(tables, grids, strict=True)]
        return [
            tables[0]._replace(rows=size, first_row=sum(sizes[:i])).on(grids[i])
            for i, size in enumerate(sizes)
        ]

    def _view(self, engine: Engine, level: Level, array: Layout, columns: int) -> View:
        if array.ndim == 4:
            return views.planes(engine, array, columns)
        return views.table(engine.numbers(array), level.anchors).moved(level.first_row, 0)

    def _stored(
        self, engine: Engine, arrays: Layouts, base: str, level: Level, before: int, total: int
    ) -> View:
        """Anchors or variances: the level's own, or its share of one array for all levels."""
        name = base if base in arrays and base + level.suffix not in arrays else base + level.suffix
        array, columns = self.need(arrays, name), engine.columns
        shape = tuple(array.shape)
        if name != base:
            before, total = 0, level.rows
        if level.grid and total == level.rows and shape == (*level.grid, level.anchors, columns):
            return views.grid(engine, array)
        if shape in ((total, columns), (1, total, columns)):
            located = engine.numbers(array if array.ndim == 2 else array[0])
            return views.table(located, level.anchors).moved(before, 0)
        if base == "variances" and shape == (columns,):
            return views.per_image(engine.numbers(array), True)
        expected, hint = f"({total}, {columns})", ""
        if level.grid and total == level.rows:
            expected = f"{(*level.grid, level.anchors, columns)} or {expected}"
            hint = "H and W look swapped." * (shape[1::-1] == level.grid)
        raise self.wrong_shape(name, array, f"{expected} to go with the scores", hint)

    def _generated(
        self, engine: Engine, arrays: Layouts, levels: list[Level], index: int
    ) -> tuple[View, int, tuple[float, float]]:
        """The first cell's anchors, the grid's width, and its steps along y and x."""
        level = levels[index]
        assert level.grid is not None
        height, width = level.grid if level.rows else (1, 1)
        if (strides := self.level_strides(arrays, len(levels))) is not None:
            steps = strides[index]
        elif (size := input_size(self, arrays)) is not None:
            steps = size[0] // height, size[1] // width
        else:
            raise self.input_error("generated anchors need strides, or the array input_hw.")
        anchors = self.cell_anchors(index, len(levels), steps)
        if len(anchors) != level.anchors:
            raise self.input_error(
                f"deltas{level.suffix} has {level.anchors} anchors in each cell, but anchor_sizes "
                f"and anchor_ratios make {len(anchors)}."
            )
        values = tuple(value for anchor in anchors for value in anchor)
        width = min(width, 2**31)  # It must fit the binding, which refuses so many rows itself.
        return views.cell_anchors(engine, values, engine.columns), width, steps
