"""From the tiles of large images to the whole images."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from detpost.backend.boxes import box_spec
from detpost.backend.rescore import Ranked, Rescoring
from detpost.base.arrays import Array, astype, concatenate, full, to_numpy
from detpost.base.errors import warn
from detpost.base.options import Choice, Flag, option
from detpost.detections import Detections
from detpost.ops import common_options
from detpost.ops.box_options import BoxOptions
from detpost.ops.stage import Arrays, Gather
from detpost.ops.suppression.gathering import all_rows, distinct, for_each_row
from detpost.ops.suppression.nms import Nms, result_rows

_TILE_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(-?\d+)___(-?\d+)(?:\.[A-Za-z]+)?")
_LARGEST_RATE = 32  # Nobody enlarges an image that much, or cuts tiles that small.


class MergeTiles(Gather, BoxOptions):
    """Move detections from tiles to their whole images, and thin them across the seams.

    Each image of the inputs is a tile. A point goes to (point + offset) / scale, in float64.
    Without `offsets`, ids are read as DOTA's tile names, IMAGE__RATE__LEFT___TOP. Greedy NMS then
    runs on each whole image. With `method: merge`, a kept box grows to cover those that it
    suppressed. The row extra `tile_index` says which tile a detection came from.
    """

    name = "merge_tiles"
    inputs = {
        "offsets": "(T, 2) x and y of each tile's top left corner",
        "tile_scales": "(T,) what the image was scaled by before it was cut; else 1",
        "parent_ids": "(T,) the id of each tile's whole image; else all tiles are of image 0",
    }

    method: str = option(
        "suppress",
        Choice("suppress", "merge"),
        "Whether a kept box stays as it is, or grows to cover those that it suppressed.",
    )
    iou_threshold: float | None = common_options.iou_threshold(0.5)
    score_threshold: float | None = common_options.score_threshold(None)
    max_detections: int | None = common_options.max_detections(None)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()
    ignore_rate: bool = option(
        False, Flag(), "The RATE of tile names is no scale: some tools put the tile's size there."
    )

    def combine(
        self, results: Sequence[Detections], arrays: Arrays, device: str | None = None
    ) -> Detections:
        detections = self._moved(all_rows(self, results), arrays)
        shared = {key: getattr(self, key) for key in self.options if key in Nms.options}
        shared |= {"box_format": detections.box_format, "angle": "cw_degrees"}
        rows = result_rows(self, detections)
        kept = Nms.ranker(self, **shared).detect(rows, device)
        merged = detections.take(kept.source_index)
        if self.method == "suppress" or self.iou_threshold is None:
            return merged

        shared |= {"iou_threshold": None, "max_detections": None}
        best = Nms.ranker(self, **shared).detect(rows, device)
        is_kept = full((len(detections),), False, "bool", detections.scores)
        is_kept[kept.source_index] = True
        is_kept = is_kept[best.source_index]
        ranked = Ranked(best.boxes, best.scores, best.labels, best.image_count, best.image_index)
        spec = box_spec(detections.box_format, True, self.pixel_offset, measure=self.overlap)
        kernel = Rescoring(
            ranked, spec, device, self.class_agnostic, self.iou_threshold, self.inclusive
        )
        return merged.replace(boxes=kernel.find_suppressors(is_kept, cover=True)[2][is_kept])

    def _moved(self, tiles: Detections, arrays: Arrays) -> Detections:
        """On the whole images, in the order of the input."""
        if tiles.space == "unit":
            raise self.input_error(
                "the boxes are in 0..1. Bring them to pixels with the rescale stage."
            )
        if tiles.space == "network" and (to_numpy(tiles.image_extras.get("ratio", 1)) != 1).any():
            warn("merge_tiles: the tiles were resized for the network. Put rescale before it.")
        offsets, scales, parents = self._placement(tiles, arrays)
        firsts, numbers = distinct(parents)
        boxes, shift = astype(tiles.boxes, "float64"), for_each_row(offsets, tiles)
        scale = for_each_row(scales[:, None], tiles)
        with np.errstate(over="ignore"):
            if tiles.box_format == "rotated":
                parts = (boxes[:, :2] + shift) / scale, boxes[:, 2:4] / scale, boxes[:, 4:]
                boxes = concatenate(parts, axis=1)
            else:
                points = boxes.reshape(len(tiles), boxes.shape[1] // 2, 2) + shift[:, None]
                boxes = points.reshape(boxes.shape) / scale
        return tiles.replace(
            boxes=boxes,
            image_index=for_each_row(numbers, tiles),
            image_ids=parents[firsts],
            image_shape=None,
            space="image",
            row_extras={**tiles.row_extras, "tile_index": tiles.image_index},
            image_extras={},
        )

    def _placement(self, tiles: Detections, arrays: Arrays) -> tuple[Array, Array, Array]:
        """The offset, scale and whole image's id of each tile, in NumPy arrays."""
        count = tiles.image_count

        def given(
            name: str, default: Array, tail: tuple[int, ...] = (), kinds: str = "iuf"
        ) -> Array:
            value = arrays.get(name)
            value = tiles.image_extras.get(name, default) if value is None else value
            if value is None:
                return None
            array = to_numpy(value)
            if array.shape not in ((count, *tail), tail) or array.dtype.kind not in kinds:
                holds = "numbers" if "f" in kinds else "whole numbers or text"
                hint = f"It must hold {holds}, for each tile; it is {array.dtype}."
                raise self.wrong_shape(name, array, str((count, *tail)), hint)
            return np.broadcast_to(array, (count, *tail))

        offsets, scales, parents = given("offsets", None, (2,)), 1, 0
        if offsets is None:
            offsets, scales, parents = self._from_names(tiles.image_ids)
        offsets, scales = (
            astype(offsets, "float64"),
            astype(given("tile_scales", scales), "float64"),
        )
        usable = np.isfinite(offsets).all(axis=1) & np.isfinite(scales) & (scales > 0)
        if not usable.all():
            raise self.input_error(
                f"tile {tiles.image_ids[~usable][0].item()!r} lacks a finite offset or a scale "
                "above 0. If one input has offsets or tile_scales, all must."
            )
        ids = given("parent_ids", parents, kinds="iuUS")
        ids = ids.astype(str if ids.dtype.kind in "US" else np.int64)
        if "" in ids.tolist():
            raise self.input_error(
                "a tile has an empty parent id. If one input has parent_ids, all must."
            )
        return offsets, scales, ids

    def _from_names(self, ids: Array) -> tuple[Array, Array, Array]:
        parts = []
        for name in ids.tolist():
            if not (match := _TILE_NAME.fullmatch(str(name))):
                raise self.input_error(
                    f"there is no array 'offsets', and the id {name!r} is not a tile name like "
                    "P0003__1.0__824___0. Save offsets (T, 2), the x and y of each tile's corner."
                )
            rate = 1.0 if self.ignore_rate else float(match[2])
            if rate >= _LARGEST_RATE:
                raise self.input_error(
                    f"the tile name {name!r} has {match[2]} where DOTA's have the scale. If that "
                    "is the tile's size, set ignore_rate to true."
                )
            parts.append((float(match[3]), float(match[4]), rate, match[1]))
        numbers = np.array([part[:3] for part in parts], np.float64).reshape(-1, 3)
        return numbers[:, :2], numbers[:, 2], np.array([part[3] for part in parts], str)


def merge_tiles(
    tiles: Detections | Sequence[Detections],
    offsets: Array = None,
    *,
    tile_scales: Array = None,
    parent_ids: Array = None,
    device: str | None = None,
    **options: Any,
) -> Detections:
    """The `merge_tiles` stage, on a result whose images are tiles, or on a list of such results.

    The arrays have a row for each tile. One that is not given is taken from the image extras.
    Whole images are listed in the order of their first tiles, and equal scores rank by tile.
    """
    arrays = {"offsets": offsets, "tile_scales": tile_scales, "parent_ids": parent_ids}
    results = tiles if isinstance(tiles, Sequence) else [tiles]
    return MergeTiles(**options).combine(results, arrays, device)
