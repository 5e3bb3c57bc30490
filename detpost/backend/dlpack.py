"""Arrays of other libraries, such as JAX, which a plan reads where they lie."""

from typing import Any, NamedTuple

from detpost.backend.devices import CPU
from detpost.backend.extension import native
from detpost.backend.workspace import PER_THREAD_STREAM
from detpost.base.arrays import Array, to_numpy
from detpost.base.errors import InputError

# From dlpack.h.
_HOST, _CUDA = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}


class _Dtype(NamedTuple):
    name: str
    itemsize: int

    def __str__(self) -> str:
        return self.name


class Lender(NamedTuple):
    """Where a borrowed array lies."""

    device: int


class Borrowed:
    """Keeps the memory alive. Indexing and reshaping go through a copy on the host."""

    def __init__(self, array: Any, device: int) -> None:
        # Given our stream, the library makes it wait until the array has its values.
        stream = None if device == CPU else PER_THREAD_STREAM
        try:
            self._tensor = native.Imported(array.__dlpack__(stream=stream))
        except BufferError as error:
            raise InputError(f"a {type(array).__name__} did not lend its memory: {error}") from None
        self.address, code, bits, shape, strides = self._tensor.describe()
        self.shape, self.strides, self._array = tuple(shape), tuple(strides), array
        self.dtype = _Dtype(f"{_KINDS.get(code, 'other')}{bits}", max(1, bits // 8))
        self.device = Lender(device)

    def __getitem__(self, index: Any) -> Array:
        return to_numpy(self._array)[index]

    def reshape(self, shape: tuple[int, ...]) -> Array:
        return to_numpy(self._array).reshape(shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return to_numpy(self._array)


def borrowed(array: Any) -> Array:
    """In NumPy if it is on a device that no plan runs on, or spread over several."""
    try:
        kind, number = array.__dlpack_device__()
    except BufferError:
        return to_numpy(array)
    if kind not in (_HOST, _CUDA) or (kind == _CUDA and not native.WITH_CUDA):
        return to_numpy(array)
    return Borrowed(array, CPU if kind == _HOST else int(number))
