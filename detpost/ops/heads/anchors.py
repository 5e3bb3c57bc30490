"""Anchors made from sizes and ratios, for networks that do not store them."""

import math
from typing import Any

import numpy as np

from detpost.base.arrays import astype, to_numpy
from detpost.base.options import Either, Flag, ListOf, Number, option
from detpost.ops.stage import Arrays, Stage

_POSITIVE = Number(0, 1e30, above=True)
_PER_LEVEL = ListOf(Either(_POSITIVE, ListOf(_POSITIVE)))


class GeneratesAnchors(Stage):
    anchor_sizes: tuple[Any, ...] | None = option(
        None,
        _PER_LEVEL,
        "Generate anchors of these sizes instead of reading them: an entry for each level, which "
        "is a size or a list of sizes. With one level, a plain list is its sizes.",
    )
    anchor_ratios: tuple[float, ...] = option(
        (0.5, 1.0, 2.0),
        ListOf(_POSITIVE),
        "Height over width of generated anchors. A cell has every size of its first ratio first.",
    )
    strides: tuple[Any, ...] | None = option(
        None,
        ListOf(Either(_POSITIVE, ListOf(_POSITIVE, 2))),
        "Pixels from cell to cell, for each level: a number, or [y, x]. Without it, the input's "
        "array strides; else input_hw // the feature map's size, for each axis.",
    )
    anchor_offset: float = option(
        0.0, Number(-1e30, 1e30), "Where generated anchors are centred in their cell, in strides."
    )
    round_anchors: bool = option(
        True, Flag(), "Round generated half sides to whole pixels, as torchvision does."
    )
    anchor_angles: tuple[float, ...] | None = None

    def level_strides(self, arrays: Arrays, levels: int) -> list[tuple[float, float]] | None:
        """(y, x) for each level, if the options or the input state them."""
        stated: Any = self.strides
        if stated is None and arrays.get("strides") is not None:
            stated = np.atleast_1d(to_numpy(arrays["strides"])).tolist()
        if stated is None:
            return None
        if levels and len(stated) != levels:
            raise self.input_error(f"there are {levels} levels, but {len(stated)} strides.")
        try:
            checked = self.options["strides"].kind.convert(stated)
        except ValueError:
            raise self.input_error(f"strides must be positive numbers, got {stated}.") from None
        return [step if isinstance(step, tuple) else (step, step) for step in checked]

    def cell_anchors(
        self, level: int, levels: int, steps: tuple[float, float]
    ) -> list[list[float]]:
        """The anchors of a level's first cell: corners, or cx, cy, w, h and angle."""
        entries = self.anchor_sizes or ()
        if levels == 1 and all(isinstance(entry, float) for entry in entries):
            entries = (entries,)
        if len(entries) != levels:
            raise self.input_error(
                f"there are {levels} levels, but anchor_sizes has {len(entries)}."
            )
        sizes = entries[level] if isinstance(entries[level], tuple) else (entries[level],)
        y, x = (self.anchor_offset * step for step in steps)
        anchors = []
        for ratio in self.anchor_ratios:
            for size in sizes:
                half_width, half_height = size / math.sqrt(ratio) / 2, size * math.sqrt(ratio) / 2
                if self.round_anchors:
                    half_width, half_height = round(half_width), round(half_height)
                if self.anchor_angles is None:
                    anchors.append(
                        [x - half_width, y - half_height, x + half_width, y + half_height]
                    )
                else:
                    anchors += [
                        [x, y, 2 * half_width, 2 * half_height, a] for a in self.anchor_angles
                    ]
        return anchors


def input_size(stage: Stage, arrays: Arrays) -> tuple[int, int] | None:
    """The height and width of the network's padded input, if the array input_hw gives them."""
    if arrays.get("input_hw") is None:
        return None
    sizes = to_numpy(arrays["input_hw"])
    usable = sizes.shape[-1:] == (2,) and sizes.size and sizes.dtype.kind in "iuf"
    if usable:
        rows = astype(sizes, "float64").reshape(-1, 2)
        usable = ((rows >= 1) & (rows < 2**31) & (rows == rows[0])).all()
    if not usable:
        raise stage.input_error(
            f"input_hw must be one positive height and width for all images, got {sizes.tolist()}."
        )
    height, width = rows[0].tolist()
    return int(height), int(width)


def grid_size(size: tuple[int, int], steps: tuple[float, float]) -> tuple[int, int]:
    """The cells of a feature map: strided convolutions round up."""
    try:
        return math.ceil(size[0] / steps[0]), math.ceil(size[1] / steps[1])
    except OverflowError:  # No array has so many rows, and the caller says so.
        return 2**63, 2**63
