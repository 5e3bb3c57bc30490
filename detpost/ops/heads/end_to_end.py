"""Exports that end in an NMS of their own, or need none, and pad their rows to a fixed number."""

import math
from typing import Any

import numpy as np

from detpost.backend.engine import MOST_IMAGES
from detpost.base.arrays import Array, astype, like, to_numpy
from detpost.base.options import Choice, ListOf, option
from detpost.detections import Detections
from detpost.ops import common_options
from detpost.ops.input_checks import box_warnings
from detpost.ops.ragged import whole_numbers
from detpost.ops.stage import Arrays, Head

_CORNERS = ("x1", "y1", "x2", "y2")
_CENTRED = ("cx", "cy", "w", "h")
_OWN_ARRAYS = {"score": "scores", "label": "labels"}


class EndToEnd(Head):
    """Read the finished rows of an export that has its own NMS, without their padding.

    This is the output of YOLOv10 and later, of YOLOv7's end-to-end export, of TensorRT's
    EfficientNMS, and of the last operator of a TensorFlow Lite or Caffe SSD. Nothing is
    suppressed. Padding is the rows past `num_dets`, and those with a box of four zeros, a
    negative label or a negative image. The rows are few, and are read on the host.
    """

    name = "end_to_end"
    inputs = {
        "boxes": "(B, N, k) or (N, k), with the k `columns`",
        "scores": "(B, N) or (N,), if there is no column of them",
        "labels": "(B, N) or (N,), if there is no column of them",
        "num_dets": "(B,) or (B, 1) optional: how many rows of each image are detections",
    }
    required = ("boxes",)

    columns: tuple[str, ...] | None = option(
        None,
        ListOf(Choice(*_CORNERS, *_CENTRED, "score", "label", "image", "skip")),
        "What each column of boxes is; image counts from 0. By default x1, y1, x2, y2, and then "
        "score and label unless they have arrays of their own.",
    )
    score_threshold: float | None = common_options.score_threshold(None)
    max_detections: int | None = common_options.max_detections(None)
    space: str = option(
        "network", Choice("network", "unit"), "Whether boxes are in the input's pixels, or in 0..1."
    )

    def check(self) -> None:
        named = [name for name in self.columns or _CORNERS if name != "skip"]
        box = set(named) - {"score", "label", "image"}
        if len(set(named)) < len(named) or box not in (set(_CORNERS), set(_CENTRED)):
            raise self.config_error(
                "columns", "columns needs x1, y1, x2, y2 or cx, cy, w, h, and each name once."
            )

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        boxes, scores, labels, image, images = self._rows(arrays)
        kept = (image >= 0) & np.isfinite(boxes).all(axis=1)
        least = -math.inf if self.score_threshold is None else self.score_threshold
        with np.errstate(over="ignore"):
            (rows,) = np.nonzero(kept & (scores >= np.float32(least)))
        rows = rows[np.lexsort((-scores[rows], image[rows]))]
        if self.max_detections is not None:
            rank = np.arange(len(rows)) - np.searchsorted(image[rows], image[rows])
            rows = rows[rank < min(self.max_detections, len(rows))]
        labels = astype(whole_numbers(self, "labels", labels[rows]), "int64")
        source = rows % max(self.row_shape(arrays)[-1], 1)
        found = boxes[rows], scores[rows], labels, image[rows], source
        boxes, scores, labels, image, source = (like(each, arrays["boxes"]) for each in found)
        return Detections(boxes, scores, labels, image, source, np.arange(images), None, self.space)

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        rows = tuple(self.need(arrays, "boxes").shape[:-1])
        return (math.prod(rows),) if "image" in (self.columns or ()) else rows

    def input_warnings(self, arrays: Arrays) -> list[str]:
        boxes, scores, _, image, _ = self._rows(arrays)
        wrong = box_warnings(self.name, boxes[image >= 0], "xyxy", False)
        if wrong or (scores[image >= 0] > 1.001).any():
            what = "many boxes have x2 < x1 or y2 < y1" if wrong else "some scores are over 1"
            return [f"{self.name}: {what}. Check the order of columns."]
        return []

    def _rows(self, arrays: Arrays) -> tuple[Array, Array, Array, Array, int]:
        """Flat corners, scores, labels and images, and the number of images. Padding has -1."""
        values = self._columns(arrays)
        shape = values["score"].shape
        parts = [astype(values[n], "float32") for n in (_CORNERS if "x1" in values else _CENTRED)]
        boxes = np.stack(parts, -1).reshape(-1, 4)
        real = boxes.any(axis=1) & ~(values["label"].ravel() < 0)
        if "cx" in values:
            with np.errstate(all="ignore"):
                centres, halves = boxes[:, :2], boxes[:, 2:] / np.float32(2)
                boxes = np.hstack([centres - halves, centres + halves])
        if "image" in values:
            image = np.where(real, values["image"].ravel(), -1)
            image = astype(whole_numbers(self, "the column image", image), "int64")
            images = self._image_count(arrays, int(image.max(initial=0)))
        else:
            images = shape[0] if len(shape) == 2 else 1
            if images > MOST_IMAGES:
                raise self.input_error(f"a batch may have at most 2^26 images, got {images}.")
            image = np.arange(images).repeat(shape[-1])
        if arrays.get("num_dets") is not None and images:
            real &= (np.arange(shape[-1]) < self._counts(arrays, shape)).ravel()
        scores = astype(values["score"], "float32").ravel()
        return boxes, scores, values["label"].ravel(), np.where(real, image, -1), images

    def _columns(self, arrays: Arrays) -> dict[str, Array]:
        table = astype(to_numpy(self.need(arrays, "boxes")), "float64")
        apart = {role: name for role, name in _OWN_ARRAYS.items() if arrays.get(name) is not None}
        names = self.columns or (*_CORNERS, *(role for role in _OWN_ARRAYS if role not in apart))
        axes_fit = table.ndim in (2, 3) or (table.ndim > 3 and "image" in names)
        if not axes_fit or table.shape[-1] != len(names):
            expected = f"(B, N, {len(names)}) for the columns {', '.join(names)}"
            raise self.wrong_shape("boxes", table, expected, "For others, set columns.")
        values = dict(zip(names, np.moveaxis(table, -1, 0), strict=True))
        for role, name in apart.items():
            array = to_numpy(self.need(arrays, name))
            if role in values:
                raise self.input_error(f"there is a column {role} and an array {name}. Keep one.")
            if array.shape not in (table.shape[:-1], (*table.shape[:-1], 1)):
                raise self.wrong_shape(name, array, f"{table.shape[:-1]} to go with boxes")
            whole = array.dtype.kind in "iu"
            values[role] = (array if whole else astype(array, "float64")).reshape(table.shape[:-1])
        if "score" not in values:
            raise self.input_error("there is neither a column score nor an array scores.")
        return {"label": np.zeros(table.shape[:-1], np.int64), **values}

    def _image_count(self, arrays: Arrays, last: int) -> int:
        """An image without detections has no row, so only other arrays can list it."""
        images = last + 1
        if arrays.get("image_ids") is not None:
            images = to_numpy(arrays["image_ids"]).size
        elif arrays.get("image_hw") is not None:
            images = max(images, to_numpy(arrays["image_hw"]).size // 2)
        if last >= min(images, MOST_IMAGES):
            raise self.input_error(
                f"the column image reaches {last}, but must count the images from 0 (there are "
                f"{min(images, MOST_IMAGES)} at most). Check the order of columns."
            )
        return images

    def _counts(self, arrays: Arrays, shape: tuple[int, ...]) -> Array:
        counts = astype(to_numpy(self.need(arrays, "num_dets")), "float64")
        if counts.size != math.prod(shape[:-1]):
            raise self.wrong_shape("num_dets", counts, f"{shape[:-1] or (1,)}, one for each image")
        if not ((counts >= 0) & (counts <= shape[-1]) & (counts == counts.round())).all():
            raise self.input_error(f"num_dets must hold whole numbers from 0 to {shape[-1]}.")
        return counts.reshape(*shape[:-1], 1)


def end_to_end(
    boxes: Array,
    scores: Array = None,
    labels: Array = None,
    num_dets: Array = None,
    **options: Any,
) -> Detections:
    """The `end_to_end` stage: finished rows without their padding, ranked within each image."""
    arrays = {"boxes": boxes, "scores": scores, "labels": labels, "num_dets": num_dets}
    return EndToEnd(**options).detect(arrays)
