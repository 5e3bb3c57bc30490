"""The few array operations that NumPy and torch spell differently. Never imports torch."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from detpost.base.errors import InputError

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_traced(value: object) -> bool:
    """Whether torch is recording this call into a graph, so that addresses would mean nothing."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if isinstance(value, torch.Tensor):
        return bool(torch.compiler.is_compiling() or torch._C._is_tracing())
    return bool(torch.compiler.is_dynamo_compiling())


def as_array(value: Any) -> Array:
    """Arrays and tensors as they are; anything else through NumPy."""
    return value if type(value) is np.ndarray or is_tensor(value) else to_numpy(value)


def namespace(array: Array) -> Any:
    """The module, numpy or torch, whose functions take this array."""
    return sys.modules["torch"] if is_tensor(array) else np


def dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.") if is_tensor(array) else str(array.dtype.name)


def is_floating(array: Array) -> bool:
    return bool(array.dtype.is_floating_point if is_tensor(array) else array.dtype.kind == "f")


def to_numpy(array: Array) -> Array:
    if not is_tensor(array):
        try:
            return np.asarray(array)
        except ValueError:
            raise InputError("expected an array, got rows of different lengths.") from None
    if dtype_name(array) == "bfloat16":
        array = array.float()
    return array.detach().cpu().numpy()


def real_numpy(array: Array) -> Array:
    """As a NumPy array, which must hold real numbers."""
    if type(array) is not np.ndarray:
        array = to_numpy(array)
    if array.dtype.kind not in "fiub":
        raise InputError(f"expected an array of real numbers, got one of type {array.dtype}.")
    return array


def like(value: Any, model: Array) -> Array:
    """`value` as the same kind of array as `model`, on its device."""
    if not is_tensor(model):
        return to_numpy(value)
    if not is_tensor(value):
        value = np.asarray(value)
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    return namespace(model).as_tensor(value, device=model.device)


def astype(array: Array, dtype: str) -> Array:
    """The array itself if it has the type already."""
    if is_tensor(array):
        return array.to(getattr(namespace(array), dtype))
    with np.errstate(all="ignore"):  # Overflow gives infinity, and a signalling NaN a quiet one.
        return real_numpy(array).astype(dtype, copy=False)


def full(shape: tuple[int, ...], value: float, dtype: str, model: Array) -> Array:
    if is_tensor(model):
        return model.new_full(shape, value, dtype=getattr(namespace(model), dtype))
    return np.full(shape, value, dtype)


def arange(count: int, model: Array) -> Array:
    if is_tensor(model):
        return namespace(model).arange(count, device=model.device)
    return np.arange(count, dtype=np.int64)


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    return namespace(arrays[0]).concatenate(list(arrays), axis=axis)


def stable_argsort(values: Array) -> Array:
    return values.argsort(stable=True) if is_tensor(values) else values.argsort(kind="stable")
