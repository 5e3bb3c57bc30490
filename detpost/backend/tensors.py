"""Calls and plans on torch tensors: in place, on the current stream, with torch's allocator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from detpost.backend.buffers import VIEW_TYPES, InPlaceCall, Located
from detpost.backend.devices import CPU, device_number
from detpost.backend.extension import native
from detpost.backend.plan import GpuPlan, Plan
from detpost.base.arrays import Array, as_array, astype, dtype_name, real_numpy, stored
from detpost.base.errors import ConfigError, DeviceError, DeviceMemoryError, InputError

_TYPES = {name: getattr(torch, name) for name in (*VIEW_TYPES, "bool")}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def _public_stream(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


# The shortcuts that torch's compiled models take, where this torch has them. The public ways add
# up to several kernel launches.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream)
_current_device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
_quick_empty = getattr(getattr(torch._C._dynamo, "guards", None), "_empty_strided_cuda", None)


def _allocate(device: int, size: int) -> tuple[object, int]:
    try:
        block = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", device))
    except torch.OutOfMemoryError as error:
        raise DeviceMemoryError("the GPU is out of memory") from error
    return block, block.data_ptr()


def device_of(place: torch.device, asked: str | None) -> int:
    """The number of the device that tensors lie on, which any `device` must agree with."""
    if asked is not None and str(asked) not in ("auto", place.type, str(place)):
        raise ConfigError(
            f"tensors are processed where they are, on {place}, but device is '{asked}'. "
            "Move them, or leave device out."
        )
    if (kind := place.type) == "cpu":
        return CPU
    if kind != "cuda":
        raise DeviceError(f"tensors must be on the CPU or a CUDA device, got {place}.")
    if not native.WITH_CUDA:
        device_number("cuda")  # raises, with the reason
    return place.index


def converted(array: Any, dtype: str, place: torch.device) -> torch.Tensor:
    """Any array of real numbers, as a tensor in C order."""
    if not isinstance(array, torch.Tensor):
        array = torch.from_numpy(np.array(astype(real_numpy(array), dtype), order="C"))
    elif array.is_complex() or array.is_quantized:
        raise InputError(f"expected real numbers, got a tensor of type {array.dtype}.")
    tensor: torch.Tensor = stored(array).detach().to(place, _TYPES[dtype])
    return tensor.resolve_neg().contiguous()


def _empty(shape: tuple[int, ...], dtype: torch.dtype, device: int, current: bool) -> torch.Tensor:
    if _quick_empty and current and len(shape) in (1, 2):
        tensor: torch.Tensor = _quick_empty(shape, (shape[-1] or 1, 1)[-len(shape) :], dtype)
        return tensor
    # Torch parses a shape faster by keyword.
    return torch.empty(size=shape, dtype=dtype, device="cpu" if device == CPU else device)


class LibraryCall(InPlaceCall):
    _stream, _allocate = staticmethod(current_stream), staticmethod(_allocate)

    def __init__(self, place: torch.device, device: str | None, waits: bool) -> None:
        super().__init__(place, device_of(place, device), waits)
        self._current = self._device != CPU and self._device == _current_device()

    def dense(self, array: Any, dtype: str) -> int:
        fits = type(array) is torch.Tensor and array.dtype is _TYPES[dtype] and not array.is_neg()
        if not (fits and array.device == self._place and array.is_contiguous()):
            array = converted(array, dtype, self._place)
        self._held.append(array)
        return int(array.data_ptr())

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Array, int]:
        tensor = _empty(shape, _TYPES[dtype], self._device, self._current)
        return tensor, tensor.data_ptr()

    def _read(self, array: Any, dtypes: tuple[str, ...], other: str) -> Located:
        if type(array) is not torch.Tensor:
            array = stored(as_array(array))
        name = _NAMES.get(array.dtype)
        if name not in dtypes or array.device != self._place or array.is_neg():
            name = dtype_name(array) if dtype_name(array) in dtypes else other
            array = converted(array, name, self._place)
        self._held.append(array)
        return array.data_ptr(), VIEW_TYPES.index(name), array.stride()


class CpuTensorPlan(Plan):
    def run(self, arrays: Mapping[str, Array]) -> list[Array] | None:
        held = [fetch(arrays) for fetch in self._inputs]
        fields = self._run_on_host([x if type(x) is np.ndarray else x.data_ptr() for x in held])
        return fields and [torch.from_numpy(field) for field in fields]


class LibraryPlan(GpuPlan):
    _stream, _allocate = staticmethod(current_stream), staticmethod(_allocate)
    _address = staticmethod(torch.Tensor.data_ptr)

    def _empty_fields(self, room: int) -> list[Array]:
        device = self._device
        if _quick_empty and self._fields[0][1] and device == _current_device():
            return [
                _quick_empty(
                    (room, *shape) if by_row else shape, (shape[-1], 1) if shape else (1,), dtype
                )
                for _, by_row, shape, dtype in self._fields
            ]
        current = device == _current_device()
        return [
            _empty((room, *shape) if by_row else shape, dtype, device, current)
            for _, by_row, shape, dtype in self._fields
        ]

    @staticmethod
    def _shortened(array: Any, rows: int, shape: tuple[int, ...]) -> Array:
        return array.resize_(rows, *shape)

    def _dtype(self, name: str) -> Any:
        return _TYPES[name]
