"""Files from torch.save, opened with weights_only, so that nothing in them is run."""

import os
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array, is_tensor, to_numpy
from detpost.base.errors import InputError
from detpost.formats.catalog import ONLY_ARRAY

_PLAIN = (bool, int, float, str)
_OLDEST_TORCH = "2.10"
"""Before 2.10, a crafted file can run code despite weights_only: CVE-2025-32434, CVE-2026-24747."""


def read(file: BinaryIO) -> dict[str, Array]:
    """Nested containers give joined names: {"scores": [a, b]} is scores_0 and scores_1."""
    try:
        import torch
    except ImportError:
        raise InputError("reading .pt files needs torch: pip install 'detpost[torch]'.") from None
    if torch.torch_version.TorchVersion(torch.__version__) < _OLDEST_TORCH:
        raise InputError(
            f"with torch {torch.__version__}, a crafted .pt file can run code even under "
            f"weights_only (CVE-2026-24747). Install torch {_OLDEST_TORCH} or later, or save the "
            "arrays as .npz or .safetensors."
        )

    try:
        _check_container(file)
        content = torch.load(file, map_location="cpu", weights_only=True)
    except (InputError, MemoryError):
        raise
    except pickle.UnpicklingError:
        raise InputError(
            "it is damaged, or holds Python objects other than tensors, which are never loaded. "
            "Save a dict of output tensors, not a model or NumPy arrays."
        ) from None
    except Exception as error:  # torch raises many kinds on a damaged file.
        reason = str(error).partition("\n")[0][:120] or type(error).__name__
        raise InputError(f"torch cannot read it ({reason}).") from None

    arrays, size = {}, 0
    for count, (name, value) in enumerate(_leaves(content, "", 0), 1):
        limits.ARRAY_COUNT.check(count, "it has at least {} values")
        if value is None:
            continue
        name = name or ONLY_ARRAY
        if name in arrays:
            raise InputError(f"it has two arrays of the name {name!r}.")
        # An expanded tensor can claim any size from one stored value.
        size += value.numel() * value.element_size() if is_tensor(value) else 0
        limits.check_inflation(size, file.seek(0, os.SEEK_END))
        arrays[name] = _array(name, value)
    if not arrays:
        raise InputError("it holds no tensors.")
    return arrays


def _check_container(file: BinaryIO) -> None:
    """The file is a pickle, or a ZIP archive with one. Leaves it at its start."""
    start = file.read(2)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_inflation(size, file.seek(0, os.SEEK_END))
            for name in archive.namelist():
                if name.endswith("/data.pkl"):
                    with archive.open(name) as pickled:
                        start = pickled.read(2)
    file.seek(0)
    if start in (b"\x80\x04", b"\x80\x05"):
        raise InputError(
            f"it was saved with pickle protocol {start[1]}, which torch cannot load safely. "
            "Call torch.save without pickle_protocol."
        )


def _leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Containers come too, with None, so that the limit also counts those that repeat."""
    limits.NESTING.check(depth, "it nests at least {} levels deep")
    is_list = isinstance(value, list | tuple)
    if (
        is_tensor(value)
        or isinstance(value, _PLAIN)
        or (is_list and value and all(isinstance(item, _PLAIN) for item in value))
    ):
        yield name, value
    else:
        yield name, None
        items = value.items() if isinstance(value, Mapping) else enumerate(value if is_list else ())
        prefix = f"{name}_" if name else "arr_" if is_list else ""
        for key, item in items:
            yield from _leaves(item, f"{prefix}{key}", depth + 1)


def _array(name: str, value: Any) -> Array:
    try:
        array = (
            to_numpy(value.resolve_conj().resolve_neg()) if is_tensor(value) else np.array(value)
        )
    except (TypeError, RuntimeError):
        raise InputError(
            f"array {name!r}: NumPy has no {value.dtype} {value.layout} tensors. "
            "Save it as a dense float32 tensor."
        ) from None
    if array.dtype == object:
        raise InputError(f"array {name!r}: its numbers do not fit 64 bits.")
    return array
