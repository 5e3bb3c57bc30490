"""Where a call into the extension runs, and what kind of arrays it returns."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from detpost.backend.buffers import Call, Located, UploadCall
from detpost.backend.devices import CPU, device_number
from detpost.base.arrays import Array, is_cupy, is_tensor

__all__ = ["Call", "Located", "begin", "library_of"]


def library_of(place: object) -> Any:
    """The module for the arrays, torch's or CuPy's, whose `device` this is."""
    return _library(type(place).__module__)


@cache  # An import statement takes as long as all the rest of `begin`.
def _library(module: str) -> Any:
    name = "cupy_arrays" if module.startswith("cupy") else "tensors"
    return import_module(f"detpost.backend.{name}")


def begin(leader: Array, device: str | None, *, waits: bool = True) -> Call:
    """A call whose outputs are arrays of the same kind as `leader`.

    With `device` None or "auto", it runs where `leader` is. Other inputs are brought there.
    `waits=False` promises that the host never waits, so the call may be captured in a CUDA graph.
    """
    if type(leader) is not np.ndarray and (is_tensor(leader) or is_cupy(leader)):
        call: Call = library_of(leader.device).LibraryCall(leader.device, device, waits)
        return call
    number = host_arrays_device(device)
    return Call() if number == CPU else UploadCall(number)


def host_arrays_device(device: str | None) -> int:
    return CPU if device is None or device == "auto" else device_number(str(device))
