"""The few array operations that NumPy and torch spell differently. Never imports torch or CuPy."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np

from detpost.base.errors import InputError
from detpost.base.layout import Layout

Array: TypeAlias = np.ndarray[Any, Any] | Any
"""A NumPy array, a torch tensor or a CuPy array.

Its uses are checked against NumPy's interface, except where `is_tensor` or `is_cupy` has said
otherwise. A public call does not return it, since torch's functions would not take it.
"""

if TYPE_CHECKING:
    import typing_extensions

    A = typing_extensions.TypeVar("A", bound=Any, default=Any)
    """The type of a result's arrays."""
else:
    A = TypeVar("A")


class _Tensor(Protocol):
    def data_ptr(self) -> int: ...


class _CupyArray(Protocol):
    def reduced_view(self) -> Any: ...


T = TypeVar("T", bound=_Tensor | _CupyArray)
"""An input whose results have its own type. Any other gives NumPy arrays."""


class _Lends(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _Converts(Protocol):
    def __array__(self) -> Any: ...


_Item: TypeAlias = _Lends | _Converts | float
ArrayLike: TypeAlias = _Lends | _Converts | Sequence[_Item | Sequence[_Item | Sequence[_Item]]]
"""What a public call takes. For a pyramid, that is a list of arrays."""

_NAMES = {np.dtype(code): np.dtype(code).name for code in "efdilB"}  # NumPy takes 2 µs to say


def is_tensor(value: object) -> TypeGuard[Any]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_cupy(value: object) -> TypeGuard[Any]:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def is_traced(value: object) -> bool:
    """Whether torch is recording this call into a graph, so that addresses would mean nothing."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    try:
        if not isinstance(value, torch.Tensor):
            return bool(torch.compiler.is_dynamo_compiling())
        if torch.compiler.is_compiling() or torch._C._is_tracing():
            return True
        if torch._C._len_torch_dispatch_stack():
            keys, mode = torch._C._TorchDispatchModeKey, torch._C._get_dispatch_mode
            if mode(keys.PROXY) is not None or mode(keys.FAKE) is not None:
                return True
        return type(value) is not torch.Tensor and hasattr(value, "fake_mode")
    except AttributeError:  # A torch too old for the operators can still be imported beside us.
        return False


def as_array(value: Any) -> Array:
    """Arrays, tensors and layouts as they are; anything else through NumPy."""
    kind = type(value)
    if kind is np.ndarray or kind is Layout or is_tensor(value) or is_cupy(value):
        return value
    return to_numpy(value)


def stored(array: Any) -> Any:
    """An array or tensor whose values lie at its address, as those of a wrapper do not."""
    if not is_tensor(array) or type(array) is (plain := sys.modules["torch"].Tensor):
        return array
    if hasattr(array, "trigger_wait"):  # the result of a collective that may still be running
        return array.wait()
    if type(array).__torch_dispatch__ is not plain.__torch_dispatch__:
        raise InputError(
            f"a {type(array).__name__} has no values of its own. Pass a plain tensor, such as a "
            "DTensor's full_tensor() or to_local()."
        )
    return array


def namespace(array: Array) -> Any:
    """The module, numpy, torch or cupy, whose functions take this array."""
    return (
        sys.modules["torch"] if is_tensor(array) else sys.modules["cupy"] if is_cupy(array) else np
    )


def dtype_name(array: Array) -> str:
    dtype = array.dtype
    if not isinstance(dtype, np.dtype):
        return str(dtype).removeprefix("torch.")
    return _NAMES.get(dtype) or dtype.name


def is_floating(array: Array) -> bool:
    return dtype_name(array).startswith(("float", "bfloat"))


def to_numpy(array: Any) -> Array:
    if not is_tensor(array):
        if is_cupy(array):
            return array.get()
        if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
            on_host = array.__dlpack_device__()[0] == 1
            return np.from_dlpack(array) if on_host else np.from_dlpack(array, device="cpu")
        try:
            return np.asarray(array)
        except ValueError:
            raise InputError("expected an array, got rows of different lengths.") from None
    if dtype_name(array) == "bfloat16":
        array = array.float()
    return stored(array).detach().resolve_neg().cpu().numpy()


def real_numpy(array: Array) -> Array:
    """As a NumPy array, which must hold real numbers."""
    if type(array) is not np.ndarray:
        array = to_numpy(array)
    if array.dtype.kind not in "fiub":
        if is_floating(array):  # one of ml_dtypes
            return array.astype(np.float32)
        raise InputError(f"expected an array of real numbers, got one of type {array.dtype}.")
    return array


def like(value: Any, model: Array) -> Any:
    """`value` as the same kind of array as `model`, on its device."""
    if is_cupy(model):
        with model.device:
            return namespace(model).asarray(value if is_cupy(value) else to_numpy(value))
    if not is_tensor(model):
        return to_numpy(value)
    if not is_tensor(value):
        value = to_numpy(value)
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    return namespace(model).as_tensor(value, device=model.device)


def one_nan(array: Array) -> Array:
    """With NumPy's NaN for each of them: a device's arithmetic gives its own sign and payload."""
    return namespace(array).where(array == array, array, np.nan)


def astype(array: Array, dtype: str) -> Array:
    """The array itself if it has the type already."""
    if is_tensor(array):
        return array.to(getattr(namespace(array), dtype))
    if is_cupy(array):
        return array.astype(dtype, copy=False)
    with np.errstate(all="ignore"):  # Overflow gives infinity, and a signalling NaN a quiet one.
        return real_numpy(array).astype(dtype, copy=False)


def contiguous(array: Array) -> Array:
    return array.contiguous() if is_tensor(array) else np.ascontiguousarray(array)


def full(shape: tuple[int, ...], value: float, dtype: str, model: Array) -> Array:
    if is_tensor(model):
        return model.new_full(shape, value, dtype=getattr(namespace(model), dtype))
    return namespace(model).full(shape, value, dtype)


def arange(count: int, model: Array) -> Array:
    if is_tensor(model):
        return namespace(model).arange(count, device=model.device)
    return namespace(model).arange(count, dtype=np.int64)


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    return namespace(arrays[0]).concatenate(list(arrays), axis=axis)


def stable_argsort(values: Array) -> Array:
    if is_tensor(values):
        return values.argsort(stable=True)
    return namespace(values).argsort(values, kind="stable")
