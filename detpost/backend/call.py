"""One call into the extension: its arrays as addresses, on the device that runs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from detpost.backend.devices import CPU, device_number, get_threads
from detpost.backend.extension import native
from detpost.backend.workspace import workspace_for
from detpost.base.arrays import Array, astype, is_tensor, real_numpy

DTYPES = ("float32", "float16", "bfloat16", "float64", "int32", "int64", "uint8")
"""The types that kernels read in place, in the order of Dtype in csrc/common/view.h."""
FLOATS, INTEGERS = DTYPES[:4], DTYPES[4:]

Located: TypeAlias = tuple[int, int, tuple[int, ...]]
"""An array's address, the index of its type in DTYPES, and its strides in elements."""

_FLOAT_CODES = {np.dtype(name): DTYPES.index(name) for name in FLOATS if name != "bfloat16"}
_INTEGER_CODES = {np.dtype(name): DTYPES.index(name) for name in INTEGERS}
_PER_THREAD_STREAM = 2  # cudaStreamPerThread


class Call:
    """NumPy arrays on the CPU. What it reads or makes stays alive as long as it does."""

    def __init__(self) -> None:
        self.context = native.Context(get_threads())
        self._held: list[Any] = []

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

    def finish_with(self, outputs: list[Array], rows: int) -> list[Array]:
        """As `finish`, for all the outputs, which a GPU may have asked for with spare rows.

        Only the first may have columns.
        """
        return outputs

    def _locate(self, array: Array, code: int) -> Located:
        self._held.append(array)
        return native.locate(array, code)


class UploadCall(Call):
    """NumPy arrays on a GPU: inputs are copied there and outputs back."""

    def __init__(self, device: int) -> None:
        self.context = workspace_for(device, _PER_THREAD_STREAM, native.allocate).context()
        self._held = []
        self._outputs: list[tuple[Array, int]] = []
        self._uploads: dict[int, int] = {}

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Array, int]:
        array = np.empty(shape, dtype)
        self._outputs.append((array, native.reserve(self.context, array.nbytes)))
        return self._outputs[-1]

    def finish(self) -> None:
        for array, address in self._outputs:
            native.download(self.context, native.address_of(array), address, array.nbytes)
        self._outputs.clear()

    def finish_with(self, outputs: list[Array], rows: int) -> list[Array]:
        self._outputs = [(np.empty_like(array[:rows]), address) for array, address in self._outputs]
        outputs = [array for array, _ in self._outputs]
        self.finish()
        return outputs

    def _locate(self, array: Array, code: int) -> Located:
        # A dense array in any axis order goes as it is, so its strides mean the same over there.
        by_stride = sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)
        if not array.transpose(by_stride).flags.c_contiguous:
            array = np.ascontiguousarray(array)
        on_host, _, strides = super()._locate(array, code)
        if id(array) not in self._uploads:
            self._uploads[id(array)] = native.reserve(self.context, array.nbytes)
            native.upload(self.context, self._uploads[id(array)], on_host, array.nbytes)
        return self._uploads[id(array)], code, strides


@cache  # An import statement takes as long as all the rest of `begin`.
def _tensor_call() -> Callable[[Array, str | None, bool], Call]:
    from detpost.backend.tensors import TensorCall

    return TensorCall


def begin(leader: Array, device: str | None, *, waits: bool = True) -> Call:
    """A call whose outputs are arrays of the same kind as `leader`.

    With `device` None or "auto", it runs where `leader` is. Other inputs are brought there.
    `waits=False` promises that the host never waits, so the call may be captured in a CUDA graph.
    """
    if type(leader) is not np.ndarray and is_tensor(leader):
        return _tensor_call()(leader, device, waits)
    number = CPU if device is None or device == "auto" else device_number(str(device))
    return Call() if number == CPU else UploadCall(number)
