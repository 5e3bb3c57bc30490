"""safetensors files. The package gives each tensor's bytes, since NumPy has no bfloat16."""

from typing import Any, BinaryIO

import numpy as np
from safetensors import SafetensorError, deserialize

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.npz.npy import check_size
from detpost.base.text import read_bytes

_TYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}


def read(file: BinaryIO) -> dict[str, Array]:
    """The arrays in the order of their names. bfloat16 is widened to float32, which is exact."""
    data = read_bytes(file, limits.ARRAY_BYTES)
    try:
        tensors = dict(deserialize(data))  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        reason = str(error).removeprefix("Error while deserializing: ")[:120]
        raise InputError(f"it is damaged, cut short or no .safetensors file ({reason}).") from None
    limits.ARRAY_COUNT.check(len(tensors), "it has {} arrays")
    arrays = {}
    for name in sorted(tensors):
        try:
            arrays[name] = _array(tensors[name])
        except InputError as error:
            raise InputError(f"array {name!r}: {error}") from None
    return arrays


def _array(tensor: dict[str, Any]) -> Array:
    kind, shape = tensor["dtype"], tuple(tensor["shape"])
    if kind not in _TYPES:
        raise InputError(f"its type {kind} cannot be read. Save it as float16 or float32.")
    dtype = np.dtype(_TYPES[kind])
    check_size(shape, dtype.itemsize, len(tensor["data"]))
    array = np.frombuffer(tensor["data"], dtype)
    if kind == "BF16":
        array = np.left_shift(array, 16, dtype=np.uint32).view(np.float32)
    return array.reshape(shape)
