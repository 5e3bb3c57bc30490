"""From the tiles of large images to the whole images."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from detpost.backend.boxes import box_spec
from detpost.backend.rescore import Ranked, Rescoring
from detpost.base.arrays import Array, astype, concatenate, full, like, to_numpy
from detpost.base.errors import warn
from detpost.base.options import Choice, Flag, option
from detpost.detections import Detections, masks
from detpost.detections.images import distinct
from detpost.detections.moving import moved_fields, warn_of_unmoved
from detpost.ops import common_options
from detpost.ops.box_options import BoxOptions
from detpost.ops.stage import Arrays, Gather
from detpost.ops.suppression.gathering import all_rows, for_each_row
from detpost.ops.suppression.nms import Nms, result_rows

_TILE_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(-?\d+)___(-?\d+)(?:\.[A-Za-z]+)?")
_LARGEST_RATE = 32  # Nobody enlarges an image that much, or cuts tiles that small.


class MergeTiles(Gather, BoxOptions):
    """Move detections from tiles to their whole images, and suppress them across the seams.

    Each image of the inputs is a tile. A point goes to (point + offset) / scale, in float64.
    Without `offsets`, ids are read as DOTA's tile names, IMAGE__RATE__LEFT___TOP. Greedy NMS then
    runs on each whole image. With `method: merge`, a kept box grows to cover those that it
    suppressed, and its mask becomes the union of theirs. The row extra `tile_index` says which
    tile a detection came from.
    """

    name = "merge_tiles"
    inputs = {
        "offsets": "(T, 2) x and y of each tile's top left corner",
        "tile_scales": "(T,) what the image was scaled by before it was cut; else 1",
        "parent_ids": "(T,) the id of each tile's whole image; else all tiles are of image 0",
        "parent_hw": "(T, 2) height and width of that image; else, for masks, what its tiles span",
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
        suppressors, _, covers = kernel.find_suppressors(is_kept, cover=True)
        if detections.masks is not None:
            own, suppressors = to_numpy(is_kept), to_numpy(suppressors)
            keepers = np.where(own, np.arange(len(own)), suppressors)
            members, groups = to_numpy(best.source_index)[keepers >= 0], np.cumsum(own) - 1
            sizes = to_numpy(merged.image_shape)[to_numpy(merged.image_index)]
            groups = groups[keepers[keepers >= 0]]
            merged.masks = masks.united(detections.masks[members], groups, sizes)
        return merged.replace(boxes=covers[is_kept])

    @np.errstate(all="ignore")  # NMS drops a box that overflows.
    def _moved(self, tiles: Detections, arrays: Arrays) -> Detections:
        """On the whole images, in the order of the input."""
        if tiles.box_format == "box3d":
            raise self.input_error("it takes boxes on images, and these are 3D (box3d).")
        if tiles.space == "unit":
            raise self.input_error(
                "the boxes are in 0..1. Bring them to pixels with the rescale stage."
            )
        if tiles.space == "network" and _were_resized(tiles.image_extras):
            warn("merge_tiles: the tiles were resized for the network. Put rescale before it.")
        warn_of_unmoved(self.name, tiles)
        offsets, scales, parents = self._placement(tiles, arrays)
        firsts, numbers = distinct(parents)
        sizes = self._given("parent_hw", tiles, arrays, None, (2,))
        if sizes is not None:
            if not ((sizes > 0) & (sizes == sizes[firsts[numbers]])).all():
                raise self.input_error("parent_hw must be above 0, and alike for an image's tiles.")
            sizes = sizes[firsts]
        elif tiles.masks is not None:
            sizes = np.zeros((len(firsts), 2))
            reach = (offsets[:, ::-1] + to_numpy(tiles.image_shape)) / scales[:, None]
            np.maximum.at(sizes, numbers, np.ceil(reach - 0.5))
        inverse = np.tile(1 / scales[:, None], 2)
        frames = None if sizes is None else sizes[numbers]
        boxes, shift = astype(tiles.boxes, "float64"), for_each_row(offsets, tiles)
        scale = for_each_row(scales[:, None], tiles)
        if tiles.box_format == "rotated":
            parts = (boxes[:, :2] + shift) / scale, boxes[:, 2:4] / scale, boxes[:, 4:]
            boxes = concatenate(parts, axis=1)
        else:
            points = boxes.reshape(len(tiles), boxes.shape[1] // 2, 2) + shift[:, None]
            boxes = points.reshape(boxes.shape) / scale
        return tiles.replace(
            **moved_fields(tiles, inverse, offsets * inverse, frames),
            boxes=boxes,
            image_index=for_each_row(numbers, tiles),
            image_ids=parents[firsts],
            image_shape=None if sizes is None else like(sizes.astype(np.float32), tiles.scores),
            space="image",
            row_extras={**tiles.row_extras, "tile_index": tiles.image_index},
            image_extras={},
        )

    def _given(
        self,
        name: str,
        tiles: Detections,
        arrays: Arrays,
        default: Array,
        tail: tuple[int, ...] = (),
        kinds: str = "iuf",
    ) -> Array:
        """An input with a row for each tile, or None."""
        value, shape = arrays.get(name), (tiles.image_count, *tail)
        value = tiles.image_extras.get(name, default) if value is None else value
        if value is None:
            return None
        array = to_numpy(value)
        if array.shape not in (shape, tail) or array.dtype.kind not in kinds:
            holds = "numbers" if "f" in kinds else "whole numbers or text"
            hint = f"It must hold {holds}, for each tile; it is {array.dtype}."
            raise self.wrong_shape(name, array, str(shape), hint)
        return np.broadcast_to(array, shape)

    def _placement(self, tiles: Detections, arrays: Arrays) -> tuple[Array, Array, Array]:
        """The offset, scale and whole image's id of each tile, in NumPy arrays."""
        scales: Array
        parents: Array
        offsets, scales, parents = self._given("offsets", tiles, arrays, None, (2,)), 1, 0
        if offsets is None:
            offsets, scales, parents = self._from_names(tiles.image_ids)
        offsets = astype(offsets, "float64")
        scales = astype(self._given("tile_scales", tiles, arrays, scales), "float64")
        usable = np.isfinite(offsets).all(axis=1) & np.isfinite(scales) & (scales > 0)
        if not usable.all():
            raise self.input_error(
                f"tile {tiles.image_ids[~usable][0].item()!r} lacks a finite offset or a scale "
                "above 0. If one input has offsets or tile_scales, all must."
            )
        ids = self._given("parent_ids", tiles, arrays, parents, kinds="iuUS")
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


def _were_resized(extras: Arrays) -> bool:
    """Whether the tiles' image extras state or imply a letterbox scale other than 1."""
    ratios = to_numpy(extras.get("ratio", 1))
    sizes = [to_numpy(extras.get(name, ())) for name in ("input_hw", "image_hw")]
    if "ratio" not in extras and all(s.shape[1:] == (2,) and s.dtype.kind in "iuf" for s in sizes):
        ratios = (sizes[0] / sizes[1]).min(axis=1)
    return bool((ratios != 1).any())


def merge_tiles(
    tiles: Detections | Sequence[Detections],
    offsets: Array = None,
    *,
    tile_scales: Array = None,
    parent_ids: Array = None,
    parent_hw: Array = None,
    device: str | None = None,
    **options: Any,
) -> Detections:
    """The `merge_tiles` stage, on a result whose images are tiles, or on a list of such results.

    The arrays have a row for each tile. One that is not given is taken from the image extras.
    Whole images are listed in the order of their first tiles, and equal scores rank by tile.
    """
    arrays = {"offsets": offsets, "tile_scales": tile_scales, "parent_ids": parent_ids}
    arrays["parent_hw"] = parent_hw
    results = tiles if isinstance(tiles, Sequence) else [tiles]
    return MergeTiles(**options).combine(results, arrays, device)
