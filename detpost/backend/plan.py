"""Plans: what the engine does with arrays of given layouts, worked out once and kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from detpost.backend.devices import CPU, get_threads
from detpost.backend.dlpack import Borrowed, borrowed
from detpost.backend.extension import native
from detpost.backend.workspace import PER_THREAD_STREAM, Allocator, Workspace, borrow
from detpost.base.arrays import Array, as_array, is_cupy, is_tensor, stored, to_numpy
from detpost.base.layout import Fetch, Layout

Form: TypeAlias = Literal["flat", "padded", "indices"]

_MOST_PLANS = 1024


class Field(NamedTuple):
    """One array of a result."""

    place: int
    """Among the fields of Output, in csrc/common/detect/engine.h."""
    by_row: bool
    """Whether its first axis is the rows, which are not known in advance."""
    shape: tuple[Any, ...]
    """Without that axis."""
    dtype: str


def result_fields(
    form: Form, images: Any, cap: int, columns: int, dtype: str, rescaled: bool = False
) -> list[Field]:
    """Boxes, scores, labels, image_index, source_index, counts and image_shape, if wanted."""
    flat = form != "padded"
    rows = () if flat else (images, cap)
    fields = [
        Field(0, flat, (*rows, columns), dtype),
        Field(1, flat, rows, "float32"),
        *(Field(place, flat, rows, "int64") for place in ((2, 3, 4) if flat else (2, 4))),
    ]
    if not flat:
        return [*fields, Field(5, False, (images,), "int64")]
    if form == "indices":
        return fields[-1:]
    return [*fields, Field(6, False, (images, 2), "float32")] if rescaled else fields


class Plan:
    """For NumPy arrays, on the CPU or copied to a GPU."""

    def __init__(
        self, compiled: native.Plan, inputs: list[Fetch], fields: list[Field], device: int
    ) -> None:
        self._compiled, self._inputs, self._device = compiled, inputs, device
        self._fields = [(*field[:3], self._dtype(field.dtype)) for field in fields]
        self.notes: Any = None
        """What the stages want to remember of their description."""
        self.values_read: list[tuple[Fetch, bytes]] = []

    def run(self, arrays: Mapping[str, Array]) -> list[Array] | None:
        """The fields of the result; None if a step refused a label or a size."""
        return self._run_on_host([fetch(arrays) for fetch in self._inputs])

    def _run_on_host(self, inputs: list[Array]) -> list[Array] | None:
        if self._device == CPU:
            rows, block, starts = self._compiled.run(native.Context(get_threads()), inputs)
        else:
            workspace = borrow(self._device, PER_THREAD_STREAM, native.allocate)
            rows, block, starts = workspace.run(self._compiled.run, inputs)
            workspace.give_back()
        if rows == native.REFUSED:
            return None
        return [
            np.ndarray((rows, *shape) if by_row else shape, dtype, block, starts[place])
            for place, by_row, shape, dtype in self._fields
        ]

    def _dtype(self, name: str) -> Any:
        return np.dtype(name)


class GpuPlan(Plan):
    """For a library's arrays on a GPU.

    It enters the extension twice, for the library to allocate the result while kernels run.
    """

    _stream: Callable[[int], int]
    _allocate: Allocator
    _address: Callable[[Any], int]
    _shortened: Callable[[Array, int, tuple[int, ...]], Array]
    _workspace_size = 0

    def run(self, arrays: Mapping[str, Array]) -> list[Array] | None:
        held, device, address = (
            [fetch(arrays) for fetch in self._inputs],
            self._device,
            self._address,
        )
        # A padded call may become part of a graph, which must own its memory.
        padded = not self._fields[0][1]
        workspace = (Workspace if padded else borrow)(device, self._stream(device), self._allocate)
        if padded:
            workspace.reserve(self._workspace_size)
        inputs = [each if type(each) is int else address(each) for each in held]
        started = workspace.run(self._compiled.start, inputs)
        fields, addresses = self._empty_fields(room := started.room), [0] * 8
        for at, field in enumerate(fields):
            addresses[self._fields[at][0]] = address(field)
        rows = started.finish(addresses)
        if padded:
            self._workspace_size = workspace.size
            return fields
        workspace.give_back()
        if rows == native.REFUSED:
            return None
        for at, (_, by_row, shape, _) in enumerate(self._fields if rows != room else ()):
            if by_row:
                fields[at] = self._shortened(fields[at], rows, shape)
        return fields

    def _empty_fields(self, room: int) -> list[Array]:
        raise NotImplementedError


class _Layouts(Mapping[str, Layout]):
    """Stand-ins for a call's arrays. It notes which values are read through them."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        values_read: list[tuple[Fetch, bytes]] = []

        def read(fetch: Fetch) -> Array:
            values = to_numpy(fetch(arrays))
            values_read.append((fetch, _contents(values)))
            return values

        self.values_read = values_read
        self._layouts = {name: _layout(name, array, read) for name, array in arrays.items()}

    def __getitem__(self, name: str) -> Layout:
        return self._layouts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._layouts

    def get(self, name: str, default: Any = None) -> Any:
        return self._layouts.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layouts)

    def __len__(self) -> int:
        return len(self._layouts)


def _layout(name: str, array: Any, read: Callable[[Fetch], Array]) -> Layout:
    if type(array) is np.ndarray:
        size, place = array.itemsize or 1, None
        usable = array.flags.aligned and not math.gcd(*array.strides) % size
        strides = tuple([stride // size for stride in array.strides]) if usable else None
    elif is_cupy(array):
        strides, place = tuple([stride // array.itemsize for stride in array.strides]), array.device
    elif type(array) is Borrowed:
        strides, place = (
            None if array.address % array.dtype.itemsize else array.strides,
            array.device,
        )
    else:
        strides, place = None if array.is_neg() else array.stride(), array.device
    return Layout(tuple(array.shape), strides, array.dtype, place, itemgetter(name), read)


def _contents(values: Array) -> bytes:
    return repr(values.tolist()).encode() if values.dtype.hasobject else bytes(values.tobytes())


_plans: dict[tuple[Hashable, ...], Plan] = {}
_exchanges: dict[type, object] = {}
"""For the tensor types met so far, DLPack's functions, where this torch has them."""


def _readable(value: Any) -> Any:
    if is_tensor(value):
        if (kind := type(value := stored(value))).__module__ == "torch":
            table = getattr(kind, "__dlpack_c_exchange_api__", None)
            _exchanges[kind] = table if type(table).__name__ == "PyCapsule" else None
        return value
    lends = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    return borrowed(value) if lends and not is_cupy(value) else as_array(value)


def run_planned(
    key: Hashable, arrays: Mapping[str, Any], describe: Callable[[Mapping[str, Layout]], Plan]
) -> tuple[Plan, list[Array] | None]:
    """Runs the plan for `key` and the arrays' layouts, which `describe` makes if there is none."""
    given, parts = {}, [key]
    for name, array in arrays.items():
        if array is None:
            continue
        if (kind := type(array)) is not np.ndarray and kind not in _exchanges:
            kind = type(array := _readable(array))
        given[name] = array
        if kind is np.ndarray:
            parts += name, array.dtype, array.shape, array.strides, array.flags.aligned
        elif (table := _exchanges.get(kind)) and (layout := native.layout_key(table, array)):
            parts += name, layout, array.is_neg()  # in a fifth of the time of the next way
        elif is_tensor(array):
            parts += name, array.dtype, array.shape, array.stride(), array.device, array.is_neg()
        else:
            odd = getattr(array, "address", 0) % array.dtype.itemsize
            parts += name, array.dtype, array.shape, array.strides, repr(array.device), odd
    plan = _plans.get(key := tuple(parts))
    for fetch, contents in plan.values_read if plan else ():
        if _contents(to_numpy(fetch(given))) != contents:
            plan = None
    if plan is None:
        layouts = _Layouts(given)
        plan = describe(layouts)
        plan.values_read = layouts.values_read
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        _plans[key] = plan
    return plan, plan.run(given)
