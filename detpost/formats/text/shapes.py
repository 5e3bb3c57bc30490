"""The fields `segmentation` and `keypoints`, as COCO has them."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from detpost.backend import text as native
from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.text import encode_text, parse_json
from detpost.detections import Detections, Ragged
from detpost.detections.fields import JSON_SUFFIX
from detpost.formats.text import rows
from detpost.formats.text.cells import Cells, Column, gaps, only
from detpost.formats.text.extras import extra_arrays
from detpost.formats.text.field_names import RESERVED
from detpost.formats.text.numbers import NumberReader
from detpost.formats.text.records import Excerpts, same_rows

SEGMENTATION, KEYPOINTS = "segmentation", "keypoints"
VERSION = "format_version"
"""Tells that these two are fields in a file of ours. Version 1 may have extras of such names."""

UNIT_POLYGON = "unit_polygon"
"""A ragged extra of x, y, x, y... in fractions of the photograph, whose size YOLO does not give."""

OUTLINES = SEGMENTATION + JSON_SUFFIX
_BYTES_OF_A_RUN = 16
_HIGHEST_SCORE = 2  # COCO's for a visible point


class Masks(NamedTuple):
    runs: Ragged
    sizes: Array
    """(M, 2) height and width; 0 for a row that has no mask and was given none."""
    areas: Array
    boxes: Array
    """(M, 4) int64 xyxy, around the pixels that are set."""


def segmentations(cells: Cells, is_json: bool = True) -> Excerpts:
    """The JSON text of each cell."""
    if isinstance(cells, Column) and cells.is_json and len(cells.raw.spans):
        return Excerpts(cells.data, cells.raw.spans)
    return _excerpts([c and rows.encode_json(c) for c in cells] if is_json else cells)


def _excerpts(texts: Sequence[str]) -> Excerpts:
    encoded = [encode_text(text or "") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)])
    return Excerpts(b"".join(encoded), np.column_stack([offsets[:-1], offsets[1:]]))


def read_masks(texts: Excerpts, sizes: Array, where: Callable[[int], str]) -> Masks:
    """Polygons are filled as pycocotools does, on `sizes`. That is (M, 2), or None."""
    sizes = np.zeros((len(texts.spans), 2), np.int64) if sizes is None else _whole(sizes)
    most_runs = limits.most_inflated(len(texts.data)) // _BYTES_OF_A_RUN
    runs, summaries, row, problem = native.read_masks(*texts, sizes, most_runs)
    if problem:
        raise InputError(f"{where(row)}: {SEGMENTATION} {problem}.")
    lengths, areas, boxes = summaries[:, 0], summaries[:, 1], summaries[:, 2:]
    return Masks(Ragged.from_lengths(runs, lengths), sizes, areas, boxes)


def _whole(sizes: Array) -> Array:
    return np.rint(np.where((sizes > 0) & (sizes < 2**32), sizes, 0)).astype(np.int64, order="C")


def image_sizes(masks: Masks, image_index: Array, count: int, where: Callable[[int], str]) -> Array:
    """(B, 2) the size that the masks of each image have; 0 if it has none."""
    heights, widths = masks.sizes.T
    present = np.flatnonzero(heights)
    sizes = np.zeros((count, 2), np.int64)
    firsts = np.full(count, len(heights))
    np.minimum.at(firsts, image_index[present], present)
    listed = firsts < len(heights)
    sizes[listed] = masks.sizes[firsts[listed]]
    differs = (sizes[:, 0][image_index] != heights) | (sizes[:, 1][image_index] != widths)
    for row in np.flatnonzero(differs & (heights > 0)).tolist():
        raise InputError(f"{where(row)}: {SEGMENTATION} differs in size from others of its image.")
    return sizes


def has_lists(texts: Excerpts) -> bool:
    """Whether any is a polygon."""
    starts, ends = texts.spans.T
    return bool((np.frombuffer(texts.data, np.uint8)[starts[ends > starts + 2]] == ord("[")).any())


def with_masks(detections: Detections) -> Detections:
    """Fills polygons that were read without the sizes of their images, which it now has."""
    if UNIT_POLYGON in detections.row_extras and detections.image_shape is None:
        detections = detections.replace(image_shape=detections.image_extras.get("image_hw"))
    texts = _outline_texts(detections)
    if detections.masks is not None or texts is None or detections.image_shape is None:
        return detections
    ids, index = detections.image_ids, detections.image_index
    sizes = detections.image_shape[index]
    masks = read_masks(_excerpts(texts), sizes, lambda row: f"image {ids[index[row]]}")
    return detections.replace(masks=masks.runs)


def _outline_texts(detections: Detections) -> list[str] | None:
    extras = detections.row_extras
    if OUTLINES in extras:
        return list(map(str, extras[OUTLINES].tolist()))
    if SEGMENTATION in extras and extras[SEGMENTATION].ndim > 1:
        return list(map(rows.encode_json, extras[SEGMENTATION].tolist()))
    if isinstance(extras.get(UNIT_POLYGON), Ragged) and detections.image_shape is not None:
        polygons = extras[UNIT_POLYGON]
        sizes = detections.image_shape[detections.image_index.repeat(polygons.lengths // 2), ::-1]
        # Rounding brings back pixels such as 12.3, which lie on an edge of the fill's fine grid.
        with np.errstate(all="ignore"):
            pixels = (polygons.data * sizes.ravel()).round(3)
        texts = rows.joined(Ragged(pixels, polygons.offsets), ",")
        return [text and f"[[{text}]]" for text in texts]
    return None


def read_keypoints(cells: Cells, numbers: NumberReader, is_json: bool) -> Array:
    """(M, K, 3) float64, with zeros for a row that has none. None if they are of no such shape."""
    present = ~gaps(cells)
    if isinstance(cells, Column) and is_json:
        present &= (cells.raw.kinds != native.INTEGERS) | (cells.raw.values > 0)
    if not present.any():
        return None
    cells = cells if present.all() else only(cells, present)
    points = cells.matrix() if isinstance(cells, Column) else None
    if points is None:
        (points,) = extra_arrays({KEYPOINTS: cells}, numbers, is_json).values()
    if points.dtype.kind in "OU":
        points = _with_nulls(points)
    if points is None or points.dtype.kind not in "if" or not points.size:
        return None
    if points.ndim == 2 and points.shape[1] % 3 == 0:
        points = points.reshape(len(points), -1, 3)
        if points.shape[1] % 2 == 0 and (points[..., 2] > _HIGHEST_SCORE).mean() > 0.5:
            warn(
                "keypoints are read as x, y and a score, but the scores look like coordinates. "
                "If there are no scores, write each point as a list: [[x, y], ...]."
            )
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        return None
    if present.all() and points.shape[2] == 3:
        return points.astype(np.float64, copy=False)
    limits.check_inflation(24 * len(present) * points.shape[1], points.size + len(present))
    whole = np.zeros((len(present), points.shape[1], 3))
    whole[present, :, 2] = 1
    whole[present, :, : points.shape[2]] = points
    return whole


def _with_nulls(texts: Array) -> Array:
    """JSON has null for NaN."""
    try:
        return np.array(json.loads(f"[{','.join(texts.tolist())}]"), np.float64)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None


def shape_fields(
    detections: Detections, *, flat: bool
) -> tuple[dict[str, rows.Values], Detections]:
    """The fields, and the result without the extras that they replace. COCO's lists are `flat`."""
    fields: dict[str, rows.Values] = {}
    if detections.masks is not None:
        fields[SEGMENTATION] = rows.Texts.of(mask_texts(detections))
        detections = without_outlines(detections)
    if (points := detections.keypoints) is not None and points.shape[1]:
        points = points.reshape(len(points), 3 * points.shape[1]) if flat else points
        fields[KEYPOINTS] = rows.Numbers(points.astype(np.float32, copy=False))
    return fields, detections


def without_outlines(detections: Detections) -> Detections:
    extras = detections.row_extras.items()
    return detections.replace(
        row_extras={n: a for n, a in extras if n not in (SEGMENTATION, OUTLINES, UNIT_POLYGON)}
    )


def own_shape_fields(detections: Detections) -> tuple[dict[str, rows.Values], Detections]:
    """`shape_fields` for JSON Lines and CSV."""
    fields, rest = shape_fields(detections, flat=False)
    return fields | ({VERSION: rows.Texts.constant("2", len(rest))} if fields else {}), rest


def reserved(fields: Collection[str]) -> set[str]:
    """The names that no extra may have beside these fields of ours."""
    return {*RESERVED, *fields, VERSION, *((SEGMENTATION, KEYPOINTS) if VERSION in fields else ())}


def mask_texts(detections: Detections) -> list[str]:
    """Run lengths; but a mask that was read as polygons stays so while they still give it."""
    masks = detections.masks
    assert masks is not None
    sizes = _whole(detections.image_shape[detections.image_index])
    texts = native.write_masks(masks.data, masks.offsets, sizes)
    if (outlines := _outline_texts(detections)) is None:
        return texts
    with suppress(InputError):
        outlines = [text if text.startswith("[") and "\n" not in text else "" for text in outlines]
        same = same_rows(read_masks(_excerpts(outlines), sizes, str).runs, masks)
        for row in np.flatnonzero(same & (masks.lengths > 0)).tolist():
            texts[row] = rows.encode_json(parse_json(outlines[row]))
    return texts
