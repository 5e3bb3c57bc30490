"""The arrays of one call into the extension, as addresses on the device that runs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from detpost.backend.devices import CPU, get_threads
from detpost.backend.extension import native
from detpost.backend.workspace import (
    PER_THREAD_STREAM,
    Allocator,
    Workspace,
    borrow,
    lasting_constant,
)
from detpost.base.arrays import Array, astype, dtype_name, real_numpy

DTYPES = ("float32", "float16", "bfloat16", "float64", "int32", "int64", "uint8")
"""The types that kernels read in place, in the order of Dtype in csrc/common/view.h."""
FLOATS, INTEGERS = DTYPES[:4], DTYPES[4:]
VIEW_TYPES = (*DTYPES, "int8", "int16", "uint16")
"""With those that only quantised arrays have."""
QUANTISED = VIEW_TYPES[6:]

Located: TypeAlias = tuple[int, int, tuple[int, ...]]
"""An array's address, the index of its type in VIEW_TYPES, and its strides in elements."""

Result = TypeVar("Result")

_FLOAT_CODES = {np.dtype(name): DTYPES.index(name) for name in FLOATS if name != "bfloat16"}
_INTEGER_CODES = {np.dtype(name): DTYPES.index(name) for name in INTEGERS}


class Call:
    """NumPy arrays on the CPU. What it reads or makes stays alive as long as it does."""

    def __init__(self) -> None:
        self._held: list[Any] = []

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls a function of the extension with a context and these arguments.

        On a GPU it may be started again with more workspace, so it must leave its inputs alone.
        """
        return function(native.Context(get_threads()), *arguments)

    def numbers(self, array: Array) -> Located:
        """A floating-point array where it lies; integers are widened to float32."""
        array = real_numpy(array)
        if array.dtype not in _FLOAT_CODES:
            wide = array.dtype.kind == "f" and array.itemsize >= 8
            array = astype(array, "float64" if wide else "float32")
        if not array.flags.aligned:
            array = array.copy("K")
        return self._locate(array, _FLOAT_CODES[array.dtype])

    def integers(self, array: Array) -> Located:
        """An array of whole numbers where it lies, or else as int64."""
        array = real_numpy(array)
        if array.dtype not in _INTEGER_CODES or not array.flags.aligned:
            array = array.astype(np.int64)
        return self._locate(array, _INTEGER_CODES[array.dtype])

    def quantised(self, array: Array) -> Located:
        """As `numbers`, but integers of 8 and 16 bits stay where they lie too."""
        if (name := dtype_name(array)) not in QUANTISED:
            return self.numbers(array)
        return self._locate(np.require(array, name, ["A"]), VIEW_TYPES.index(name))

    def table(self, array: Array) -> native.View:
        """A view of (rows, columns) numbers."""
        address, code, (row, column) = self.numbers(array)
        return native.View(address, code, 0, row, row, column)

    def dense(self, array: Array, dtype: str) -> int:
        """The address of the array's values in C order, converted to `dtype`."""
        return self._locate(np.require(real_numpy(array), dtype, ["C", "A"]), 0)[0]

    def constant(self, values: tuple[float, ...], dtype: str) -> int:
        """The address of a few numbers that come from options, not from the input."""
        return self.dense(np.array(values, dtype), dtype)

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Array, int]:
        """An output and the address to write it to. It holds its values after `finish`."""
        array = np.empty(shape, dtype)
        return array, native.address_of(array)

    def finish(self) -> None:
        """Brings the outputs to where the caller expects them."""

    def _locate(self, array: Array, code: int) -> Located:
        self._held.append(array)
        return native.locate(array, code)


class UploadCall(Call):
    """NumPy arrays on a GPU: inputs are copied there and outputs back."""

    def __init__(self, device: int) -> None:
        self._device, self._held = device, []
        self._workspaces = [borrow(device, PER_THREAD_STREAM, native.allocate)]
        self._outputs: list[tuple[Array, int]] = []
        self._uploads: dict[int, int] = {}

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._workspaces[0].run(function, *arguments)

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Array, int]:
        array = np.empty(shape, dtype)
        self._outputs.append((array, self._reserve(array.nbytes)))
        return self._outputs[-1]

    def finish(self) -> None:
        for array, address in self._outputs:
            self.run(native.download, native.address_of(array), address, array.nbytes)
        while self._workspaces:
            self._workspaces.pop().give_back()

    def _reserve(self, size: int) -> int:
        part = len(self._workspaces)
        self._workspaces.append(borrow(self._device, PER_THREAD_STREAM, native.allocate, part))
        return self._workspaces[part].reserve(1 << size.bit_length() if size < 1 << 24 else size)

    def _locate(self, array: Array, code: int) -> Located:
        # A dense array in any axis order goes as it is, so its strides mean the same over there.
        by_stride = sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)
        if not array.transpose(by_stride).flags.c_contiguous:
            array = np.ascontiguousarray(array)
        on_host, _, strides = super()._locate(array, code)
        address = self._uploads.get(id(array)) or native.mirror_of(self._device, on_host)
        if not address:
            address = self._uploads[id(array)] = self._reserve(array.nbytes)
            self.run(native.upload, address, on_host, array.nbytes)
        return address, code, strides


class InPlaceCall(Call):
    """A library's arrays: where they lie, on its current stream, and with its allocator."""

    _stream: Callable[[int], int]
    _allocate: Allocator
    _workspace: Workspace | None = None

    def __init__(self, place: Any, device: int, waits: bool) -> None:
        self._place, self._device, self._held = place, device, []
        # A call that never waits may become part of a graph, which must own its memory.
        self._may_replay = device != CPU and not waits

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if self._device == CPU:
            return super().run(function, *arguments)
        if self._workspace is None:
            where = self._device, self._stream(self._device), self._allocate
            self._workspace = Workspace(*where) if self._may_replay else borrow(*where)
        return self._workspace.run(function, *arguments)

    def finish(self) -> None:
        if self._workspace is not None and not self._may_replay:
            self._workspace.give_back()
        self._workspace = None

    def numbers(self, array: Array) -> Located:
        return self._read(array, FLOATS, "float32")

    def integers(self, array: Array) -> Located:
        return self._read(array, INTEGERS, "int64")

    def quantised(self, array: Array) -> Located:
        return self._read(array, FLOATS + QUANTISED, "float32")

    def constant(self, values: tuple[float, ...], dtype: str) -> int:
        if not self._may_replay:
            return super().constant(values, dtype)
        return lasting_constant(np.array(values, dtype), self._device, self._stream(self._device))

    def _read(self, array: Any, dtypes: tuple[str, ...], other: str) -> Located:
        """The array where it lies if it has one of these types, or else a copy."""
        raise NotImplementedError
