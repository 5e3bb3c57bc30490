"""Calls and plans on CuPy arrays: in place, on CuPy's current stream, with its allocator."""

from __future__ import annotations

import sys
from typing import Any

from detpost.backend.buffers import VIEW_TYPES, InPlaceCall, Located
from detpost.backend.devices import device_number
from detpost.backend.plan import GpuPlan
from detpost.base.arrays import Array, dtype_name, is_cupy, real_numpy
from detpost.base.errors import ConfigError, DeviceMemoryError, InputError

cupy: Any = sys.modules["cupy"]


def current_stream(device: int) -> int:
    return int(cupy.cuda.get_current_stream(device).ptr)


def device_of(place: Any, asked: str | None) -> int:
    """The number of the GPU that arrays lie on, which any `device` must agree with."""
    if asked is not None and str(asked) not in ("auto", "cuda", f"cuda:{place.id}"):
        raise ConfigError(
            f"CuPy arrays are processed where they are, on cuda:{place.id}, but device is "
            f"'{asked}'. Move them, or leave device out."
        )
    return device_number(f"cuda:{place.id}")


def converted(array: Any, dtype: str, place: Any) -> Any:
    """Any array of real numbers, as a CuPy array in C order."""
    if not is_cupy(array):
        array = real_numpy(array).astype(dtype)
    elif array.dtype.kind == "c":
        raise InputError(f"expected real numbers, got an array of type {array.dtype}.")
    with place:
        return cupy.asarray(array, dtype, "C")


def _empty(shape: tuple[int, ...], dtype: Any, device: int) -> Any:
    try:
        with cupy.cuda.Device(device):
            return cupy.empty(shape, dtype)
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise DeviceMemoryError("the GPU is out of memory") from error


def _allocate(device: int, size: int) -> tuple[object, int]:
    block = _empty((size,), "uint8", device)
    return block, block.data.ptr


class LibraryCall(InPlaceCall):
    _stream, _allocate = staticmethod(current_stream), staticmethod(_allocate)

    def __init__(self, place: Any, device: str | None, waits: bool) -> None:
        super().__init__(place, device_of(place, device), waits)

    def dense(self, array: Any, dtype: str) -> int:
        self._held.append(converted(array, dtype, self._place))
        return int(self._held[-1].data.ptr)

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Array, int]:
        array = _empty(shape, dtype, self._device)
        return array, array.data.ptr

    def _read(self, array: Any, dtypes: tuple[str, ...], other: str) -> Located:
        name = dtype_name(array)
        dtype = name if name in dtypes and name != "bfloat16" else other
        if not is_cupy(array) or array.device != self._place or array.dtype != dtype:
            array = converted(array, dtype, self._place)
        self._held.append(array)
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return array.data.ptr, VIEW_TYPES.index(dtype), strides


class LibraryPlan(GpuPlan):
    _stream, _allocate = staticmethod(current_stream), staticmethod(_allocate)

    @staticmethod
    def _address(array: Any) -> int:
        return int(array.data.ptr)

    def _empty_fields(self, room: int) -> list[Array]:
        return [
            _empty((room, *shape) if by_row else shape, dtype, self._device)
            for _, by_row, shape, dtype in self._fields
        ]

    @staticmethod
    def _shortened(array: Any, rows: int, shape: tuple[int, ...]) -> Any:
        return array[:rows]
