"""Stand-ins for arrays, which is all that a stage sees while it describes a plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

Fetch: TypeAlias = Callable[[Mapping[str, Any]], Any]
"""Gets an array from a call's inputs. A plan keeps it, so it must hold no input itself."""


class Layout:
    """An array's shape, strides and type, without its address.

    It can be indexed and reshaped. Reading its values works too, and ties the plan to them.
    """

    __slots__ = ("dtype", "fetch", "ndim", "offset", "place", "read", "root", "shape", "strides")

    def __init__(
        self,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        dtype: Any,
        place: Any,
        fetch: Fetch,
        read: Callable[[Fetch], Any],
        root: Layout | None = None,
        offset: int = 0,
    ) -> None:
        self.shape, self.ndim, self.dtype = shape, len(shape), dtype
        self.strides = strides
        """In elements. None if only a copy can be read."""
        self.place = place
        """A tensor's device, or None for a NumPy array."""
        self.fetch, self.read = fetch, read
        self.root, self.offset = root, offset
        """The array that this is a view of, if any, and its first element there."""

    def derived(self, change: Callable[[Any], Any]) -> Layout:
        """Stands for `change(array)`, of the same shape and kind. Every call will copy it."""
        fetch = self.fetch
        return Layout(
            self.shape, None, self.dtype, self.place, lambda given: change(fetch(given)), self.read
        )

    def __getitem__(self, index: Any) -> Layout:
        """Takes None, a number, or `...` and then a number or a slice."""
        shape, strides, offset = self.shape, self.strides or (0,) * self.ndim, 0
        if index is None:
            shape, strides = (1, *shape), (0, *strides)
        elif isinstance(index, int):
            shape, strides, offset = shape[1:], strides[1:], index * strides[0]
        elif isinstance(index[1], int):
            shape, strides, offset = shape[:-1], strides[:-1], index[1] * strides[-1]
        else:
            start, stop, _ = index[1].indices(shape[-1])
            shape, offset = (*shape[:-1], stop - start), start * strides[-1]
        return self._view(shape, strides, offset, lambda array: array[index])

    def reshape(self, *shape: int) -> Layout:
        known = math.prod([size for size in shape if size >= 0])
        shape = tuple([size if size >= 0 else math.prod(self.shape) // known for size in shape])
        strides = self.strides and _reshaped(self.shape, self.strides, shape)
        return self._view(shape, strides or None, 0, lambda array: array.reshape(shape))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.read(self.fetch), dtype)

    def _view(
        self,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        offset: int,
        change: Callable[[Any], Any],
    ) -> Layout:
        view = self.derived(change)
        view.shape, view.ndim = shape, len(shape)
        if self.strides is not None and strides is not None:
            view.strides, view.root, view.offset = strides, self.root or self, self.offset + offset
        return view


Layouts: TypeAlias = Mapping[str, Layout]


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def _reshaped(
    shape: tuple[int, ...], strides: tuple[int, ...], wanted: tuple[int, ...]
) -> tuple[int, ...] | None:
    """The strides of the same memory in another shape, if there are any."""
    runs: list[tuple[int, int]] = []  # sizes and strides, with axes joined where they run on
    for size, stride in zip(shape, strides, strict=True):
        if runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        elif size != 1:
            runs.append((size, stride))
    if 0 in shape:
        return dense_strides(wanted)
    result = []
    for size in reversed(wanted):
        left, stride = runs.pop() if runs else (1, 1)
        if left % size:
            return None
        result.append(stride)
        if left > size:
            runs.append((left // size, stride * size))
    return tuple(reversed(result))
