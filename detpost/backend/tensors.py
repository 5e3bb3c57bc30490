"""Calls on torch tensors: in place, on the current stream, with torch's allocator."""

from __future__ import annotations

import numpy as np
import torch

from detpost.backend.call import DTYPES, FLOATS, INTEGERS, Call, Located
from detpost.backend.devices import device_number, get_threads
from detpost.backend.extension import native
from detpost.backend.workspace import Workspace, workspace_for
from detpost.base.arrays import Array, like
from detpost.base.errors import ConfigError, DeviceError, DeviceMemoryError, InputError

_TYPES = {name: getattr(torch, name) for name in (*DTYPES, "bool", "int16")}
_FLOAT_CODES = {_TYPES[name]: DTYPES.index(name) for name in FLOATS}
_INTEGER_CODES = {_TYPES[name]: DTYPES.index(name) for name in INTEGERS}


def _public_stream(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


# The shortcuts that torch's compiled models take, where this torch has them. The public ways add
# up to several kernel launches.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream)
_current_device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
_quick_empty = getattr(getattr(torch._C._dynamo, "guards", None), "_empty_strided_cuda", None)


def _allocate(device: int, size: int) -> tuple[object, int]:
    try:
        block = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", device))
    except torch.OutOfMemoryError as error:
        raise DeviceMemoryError("the GPU is out of memory") from error
    return block, block.data_ptr()


_constants: dict[tuple[tuple[float, ...], str, int], tuple[object, int]] = {}


def _lasting_constant(values: tuple[float, ...], dtype: str, device: int) -> tuple[object, int]:
    """A graph cannot capture a copy from the host, so the call that warms it up makes this one.

    The memory is not torch's: Inductor warms up in a pool where nothing may outlive the call.
    """
    if (known := _constants.get((values, dtype, device))) is not None:
        return known
    array = np.array(values, dtype)
    owner, address = native.allocate(device, array.nbytes)
    context = Workspace(device, _current_stream(device), _allocate).context()
    native.upload(context, address, native.address_of(array), array.nbytes)
    torch.cuda.current_stream(device).synchronize()
    # Another thread may have been quicker, and its memory is the one that lasts.
    return _constants.setdefault((values, dtype, device), (owner, address))


def _check_request(device: str, place: torch.device) -> None:
    if device not in ("auto", place.type, str(place)):
        raise ConfigError(
            f"tensors are processed where they are, on {place}, but device is '{device}'. "
            "Move them, or leave device out."
        )


class TensorCall(Call):
    def __init__(self, leader: torch.Tensor, device: str | None, waits: bool) -> None:
        place = self._device = leader.device
        self._leader, self._held = leader, []
        self._may_replay = self._on_current_gpu = False
        if device is not None:
            _check_request(str(device), place)
        if leader.is_cuda:
            if not native.WITH_CUDA:
                device_number("cuda")  # raises, with the reason
            # A call that never waits may become part of a graph, which must own its memory.
            self._may_replay, number = not waits, place.index
            self._on_current_gpu = number == _current_device()
            workspace = workspace_for if waits else Workspace
            self.context = workspace(number, _current_stream(number), _allocate).context()
        elif leader.is_cpu:
            self.context = native.Context(get_threads())
        else:
            raise DeviceError(f"tensors must be on the CPU or a CUDA device, got {place}.")

    def numbers(self, array: Array) -> Located:
        return self._read(array, _FLOAT_CODES, torch.float32)

    def integers(self, array: Array) -> Located:
        return self._read(array, _INTEGER_CODES, torch.int64)

    def dense(self, array: Array, dtype: str) -> int:
        tensor = self._beside_leader(array).to(_TYPES[dtype]).contiguous()
        self._held.append(tensor)
        return tensor.data_ptr()

    def constant(self, values: tuple[float, ...], dtype: str) -> int:
        if self._may_replay:
            return _lasting_constant(values, dtype, self._device.index)[1]
        return super().constant(values, dtype)

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Array, int]:
        if _quick_empty and self._on_current_gpu and len(shape) in (1, 2):
            strides = (1,) if len(shape) == 1 else (shape[1] or 1, 1)
            tensor = _quick_empty(shape, strides, _TYPES[dtype])
        else:  # Torch parses a shape faster by keyword.
            tensor = torch.empty(size=shape, dtype=_TYPES[dtype], device=self._device)
        return tensor, tensor.data_ptr()

    def finish_with(self, outputs: list[Array], rows: int) -> list[Array]:
        room, *columns = outputs[0].shape
        if room != rows:
            outputs[0].resize_(rows, *columns)
            for tensor in outputs[1:]:
                tensor.resize_(rows)
        return outputs

    def _read(self, array: Array, codes: dict[torch.dtype, int], other: torch.dtype) -> Located:
        tensor = array if array is self._leader else self._beside_leader(array)
        code = codes.get(tensor.dtype)
        if code is None:
            if tensor.is_complex() or tensor.is_quantized:
                raise InputError(f"expected real numbers, got a tensor of type {tensor.dtype}.")
            tensor, code = tensor.to(other), codes[other]
        self._held.append(tensor)
        return tensor.data_ptr(), code, tensor.stride()

    def _beside_leader(self, array: Array) -> torch.Tensor:
        if isinstance(array, torch.Tensor) and array.device == self._device:
            return array
        tensor: torch.Tensor = like(array, self._leader)
        return tensor
