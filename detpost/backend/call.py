"""Where a call into the extension runs, and what kind of arrays it returns."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from detpost.backend.buffers import Call, Located, UploadCall
from detpost.backend.devices import CPU, device_number
from detpost.base.arrays import Array, is_tensor

if TYPE_CHECKING:
    from detpost.backend.tensors import TensorCall

__all__ = ["Call", "Located", "begin"]


@cache  # An import statement takes as long as all the rest of `begin`.
def _tensor_call() -> type[TensorCall]:
    from detpost.backend.tensors import TensorCall

    return TensorCall


def begin(leader: Array, device: str | None, *, waits: bool = True) -> Call:
    """A call whose outputs are arrays of the same kind as `leader`.

    With `device` None or "auto", it runs where `leader` is. Other inputs are brought there.
    `waits=False` promises that the host never waits, so the call may be captured in a CUDA graph.
    """
    if type(leader) is not np.ndarray and is_tensor(leader):
        return _tensor_call()(leader.device, device, waits)
    number = host_arrays_device(device)
    return Call() if number == CPU else UploadCall(number)


def host_arrays_device(device: str | None) -> int:
    return CPU if device is None or device == "auto" else device_number(str(device))
