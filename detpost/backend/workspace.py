"""GPU scratch memory, kept from call to call for each thread and stream."""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from detpost.backend.extension import native

Allocator: TypeAlias = Callable[[int, int], tuple[object, int]]
"""Takes a GPU's number and a size in bytes; returns the memory's owner and its address."""

PER_THREAD_STREAM = 2  # cudaStreamPerThread

_Result = TypeVar("_Result")
_SMALLEST = 1 << 20
_LARGEST_KEPT = 1 << 30
_MOST_KEPT = 24


class TooSmall(Exception):
    """The extension needs a workspace of this many bytes, or more."""


class Workspace:
    """One block of memory.

    Work on one stream runs in order, so a call may reuse the block while the last one still runs.
    """

    size: int
    _owner: object

    def __init__(self, device: int, stream: int, allocate: Allocator, part: int = 0) -> None:
        self._key = device, stream, allocate, part
        self._empty()

    def reserve(self, size: int) -> int:
        """The block's address, once it has at least this size."""
        if size > self.size:
            device, stream, allocate, _ = self._key
            self._empty()
            self._owner, self._address = allocate(device, size)
            self.context, self.size = native.Context(device, stream, self._address, size), size
        return self._address

    def run(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Calls the extension with a context and these arguments, until the block is enough."""
        while True:
            try:
                return function(self.context, *arguments)
            except TooSmall as error:
                (needed,) = error.args
            self.reserve(max(_SMALLEST, needed + needed // 8))

    def give_back(self) -> None:
        kept = _local.kept
        if self.size <= _LARGEST_KEPT:
            kept[self._key] = self
        if len(kept) > _MOST_KEPT:
            del kept[next(iter(kept))]

    def _empty(self) -> None:
        self._owner = None
        self._address = self.size = 0
        self.context = native.Context(self._key[0], self._key[1], 0, 0)


class _Local(threading.local):
    def __init__(self) -> None:
        self.kept: dict[tuple[int, int, Allocator, int], Workspace] = {}


_local = _Local()


def borrow(device: int, stream: int, allocate: Allocator, part: int = 0) -> Workspace:
    """Until it is given back, no other call gets it: not even one from a signal handler."""
    key = device, stream, allocate, part
    return _local.kept.pop(key, None) or Workspace(*key)


_constants: dict[tuple[bytes, int], tuple[object, int]] = {}


def lasting_constant(array: Any, device: int, stream: int) -> int:
    """A graph cannot capture a copy from the host, so the call that warms it up makes this one.

    The memory is not torch's: Inductor warms up in a pool where nothing may outlive the call.
    """
    key = array.tobytes(), device
    if key not in _constants:
        owner, address = native.allocate(device, array.nbytes)
        context = native.Context(device, stream, 0, 0)
        native.upload(context, address, native.address_of(array), array.nbytes)
        native.wait(context)
        _constants.setdefault(key, (owner, address))  # another thread may have been quicker
    return _constants[key][1]
