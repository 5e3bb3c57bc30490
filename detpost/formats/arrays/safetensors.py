"""safetensors: the length of a JSON header, the header, then little-endian values.

Read here because the package of that name cannot give NumPy a bfloat16.
"""

from typing import Any, BinaryIO

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.npz.npy import check_size
from detpost.base.text import decode_text, parse_json
from detpost.formats.arrays.npy import read_whole
from detpost.formats.text.numbers import shown

_TYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}


def read(file: BinaryIO) -> dict[str, Array]:
    """bfloat16 is widened to float32, which is exact."""
    whole = read_whole(file)
    start = 8 + int.from_bytes(whole[:8].tobytes(), "little")
    if start > len(whole) or whole[8:9].tobytes() != b"{":
        raise InputError("it is not a .safetensors file, or is cut short.")
    limits.TEXT_BYTES.check(start, "its header has {} bytes")
    header = parse_json(decode_text(whole[8:start].tobytes()))
    header.pop("__metadata__", None)
    limits.ARRAY_COUNT.check(len(header), "it has {} arrays")
    spans = sorted((_span(name, entry), name) for name, entry in header.items())
    bounds = [0, *(bound for span, _ in spans for bound in span), len(whole) - start]
    if bounds[::2] != bounds[1::2] or bounds != sorted(bounds):
        raise InputError("its tensors do not fill it exactly: it is damaged or cut short.")
    arrays = {}
    for (begin, end), name in spans:
        try:
            arrays[name] = _array(header[name], whole[start + begin : start + end])
        except InputError as error:
            raise InputError(f"array {name!r}: {error}") from None
    return arrays


def _span(name: str, entry: Any) -> list[int]:
    if not (
        isinstance(entry, dict)
        and _is_integers(entry.get("shape"))
        and _is_integers(entry.get("data_offsets"))
        and len(entry["data_offsets"]) == 2
    ):
        raise InputError(f"array {name!r}: its entry in the header is damaged.")
    return list(entry["data_offsets"])


def _is_integers(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _array(entry: dict[str, Any], data: Array) -> Array:
    kind = str(entry.get("dtype"))
    if kind not in _TYPES:
        raise InputError(f"its type {shown(kind)} cannot be read. Save it as float16 or float32.")
    dtype, shape = np.dtype(_TYPES[kind]), tuple(entry["shape"])
    check_size(shape, dtype.itemsize, len(data))
    array = data.view(dtype)
    if kind == "BF16":
        array = np.left_shift(array, 16, dtype=np.uint32).view(np.float32)
    return (array if array.flags.aligned else array.copy()).reshape(shape)
