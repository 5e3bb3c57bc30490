"""Flat input, in which `image_index` says which image each row belongs to."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from detpost.backend.engine import MOST_IMAGES, Engine
from detpost.backend.plan import Form
from detpost.base.arrays import (
    Array,
    arange,
    astype,
    dtype_name,
    is_floating,
    like,
    namespace,
    stable_argsort,
    to_numpy,
)
from detpost.ops.engine_head import EngineHead, Rows, Tail
from detpost.ops.stage import Arrays, Stage

_STARTS, _LONGEST = "__row_starts__", "__longest__"


class Ragged(NamedTuple):
    images: int
    starts: Any
    """An array, or its layout for `declare`."""
    longest: int

    def declare(self, engine: Engine) -> None:
        """Call after adding the level."""
        engine.spec.set_ragged(engine.integers(self.starts)[0], self.longest)


def whole_numbers(stage: Stage, name: str, array: Array) -> Array:
    """Labels often come as floats, in one table with the boxes."""
    if is_floating(array):
        with np.errstate(invalid="ignore"):
            whole = (array == array.round()) & (abs(astype(array, "float64")) < 2.0**63)
        if not whole.all():
            raise stage.input_error(f"{name} must hold whole numbers, but some are not.")
    return array


def ragged_rows(stage: Stage, arrays: Arrays, rows: int, images: int | None = None) -> Ragged:
    """For an `image_index` in ascending order. Waits for the GPU if it lies there."""
    index = _image_index(stage, arrays, rows)
    first, last = (int(index[0]), int(index[-1])) if rows else (0, -1)
    if images is None:
        ids = arrays.get("image_ids")
        images = last + 1 if ids is None else namespace(ids).asarray(ids).reshape(-1).shape[0]
    if first < 0 or last >= min(images, MOST_IMAGES):
        raise stage.input_error(
            f"image_index runs from {first} to {last}, but must count the images from 0 (there "
            f"are {min(images, MOST_IMAGES)} at most). Ids belong in image_ids."
        )
    starts = namespace(index).searchsorted(index, arange(images + 1, index))
    return Ragged(images, starts, int((starts[1:] - starts[:-1]).max()) if images else 0)


def in_image_order(stage: Stage, arrays: Arrays, names: tuple[str, ...]) -> tuple[Arrays, Array]:
    """The arrays with those named put in the order of `image_index`, and that order.

    The order is None if they were in it already.
    """
    leader = stage.need(arrays, names[0])
    if arrays.get("image_index") is None or leader.ndim != 2:
        return arrays, None
    index = _image_index(stage, arrays, leader.shape[0])
    if bool((index[1:] >= index[:-1]).all()):
        return arrays, None
    order = stable_argsort(index)
    ordered = {**arrays, "image_index": index[order]}
    for name in names:
        if arrays.get(name) is not None and (array := stage.need(arrays, name)).ndim:
            fits = array.shape[0] == len(order)  # the stage reports one that does not
            ordered[name] = array[like(order, array)] if fits else array
    return ordered, like(order, leader)


def _image_index(stage: Stage, arrays: Arrays, rows: int) -> Array:
    index = stage.need(arrays, "image_index")
    if index.shape != (rows,):
        raise stage.wrong_shape("image_index", index, f"({rows},), an image for each row")
    if not dtype_name(index).startswith(("int", "uint", "float")):
        raise stage.input_error("image_index must hold whole numbers. Ids belong in image_ids.")
    index = astype(whole_numbers(stage, "image_index", index), "int64")
    return index.contiguous() if hasattr(index, "contiguous") else index


class RaggedHead(EngineHead):
    """A head that also takes flat rows with an `image_index`, in any order."""

    row_inputs: ClassVar[tuple[str, ...]]
    """The inputs that then have a first axis of rows; the first of them has two axes."""

    def run(self, arrays: Arrays, device: str | None, form: Form, tail: Tail | None = None) -> Rows:
        arrays, order = in_image_order(self, arrays, self.row_inputs)
        rows = self.run_in_order(arrays, device, form, tail)
        if order is not None:
            at = 3 if form == "padded" else 4
            index = rows.fields[at]
            rows.fields[at] = namespace(index).where(index < 0, index, like(order, index)[index])
        return rows

    def run_in_order(
        self, arrays: Arrays, device: str | None, form: Form, tail: Tail | None = None
    ) -> Rows:
        """As `run`, for an `image_index` in ascending order or none."""
        if arrays.get("image_index") is not None:
            leader = self.need(arrays, self.row_inputs[0])
            if leader.ndim < 3:
                count = leader.shape[0] if leader.ndim else 0
                ragged = ragged_rows(self, arrays, count, self.listed_images(arrays))
                arrays = {**arrays, _STARTS: ragged.starts, _LONGEST: ragged.longest}
        return super().run(arrays, device, form, tail)

    def listed_images(self, arrays: Arrays) -> int | None:
        """The number of images, if an input other than image_ids tells it."""
        return None

    def ragged(self, arrays: Arrays) -> Ragged | None:
        """For `describe`: how flat rows are dealt to images."""
        if _STARTS not in arrays:
            return None
        starts = arrays[_STARTS]
        return Ragged(starts.shape[0] - 1, starts, int(to_numpy(arrays[_LONGEST])))

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        if "image_index" in arrays:
            return {}
        batched = np.ndim(arrays.get(self.row_inputs[0], ())) == 3
        axes = {name: batched for name in self.row_inputs if name in arrays}
        return {**super().batch_axes(arrays), **axes}

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        return tuple(self.need(arrays, self.row_inputs[0]).shape[:-1])
