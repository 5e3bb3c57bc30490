"""Memory that a batch of files is read into, and the compiled reader that fills it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from detpost.backend.devices import CPU, device_number
from detpost.backend.extension import native
from detpost.backend.workspace import PER_THREAD_STREAM
from detpost.base.arrays import Array
from detpost.base.npz.skeleton import Skeleton

READS_LIKE_FILES = native.READS_LIKE_FILES
_ALIGNMENT = 256


class Staging:
    """Host memory for one device. For a GPU it is pinned, and has a twin there that plans read."""

    def __init__(self, device: str, size: int) -> None:
        self.device, self.size, self._number = device, size, device_number(device)
        block: Any = (
            np.empty(size + _ALIGNMENT, np.uint8)
            if self._number == CPU
            else native.mirrored_block(self._number, size + _ALIGNMENT)
        )
        self._bytes = np.frombuffer(block, np.uint8)[-native.address_of(block) % _ALIGNMENT :]

    @staticmethod
    def size_for(models: Collection[Array], count: int) -> int:
        return sum(_padded(model.nbytes * count) for model in models)

    def arrays(self, models: Mapping[str, Array], count: int) -> dict[str, Array]:
        """For each model, an array with a first axis `count` times as long."""
        arrays, start = {}, 0
        for name, model in models.items():
            shape = (count * model.shape[0], *model.shape[1:])
            arrays[name] = np.ndarray(shape, model.dtype, self._bytes, start)
            start += _padded(model.nbytes * count)
        return arrays

    def send(self, arrays: Collection[Array], wait: bool = False) -> None:
        """Bring the twins of these arrays up to date: for this thread or, with `wait`, for all."""
        if self._number == CPU:
            return
        context = native.Context(self._number, PER_THREAD_STREAM, 0, 0)
        # One copy, gaps included: each call waits its turn for the interpreter afterwards.
        start = native.address_of(self._bytes)
        size = max(native.address_of(array) + array.nbytes for array in arrays) - start
        native.upload(context, native.mirror_of(self._number, start), start, size)
        if wait:
            native.wait(context)


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class StagingPool:
    """Pinning memory is slow, so each piece serves many batches."""

    def __init__(self) -> None:
        self._idle: dict[str, list[Staging]] = {}

    @contextmanager
    def borrowed(self, device: str, size: int) -> Iterator[Staging]:
        idle = self._idle.setdefault(device, [])
        try:
            staging = idle.pop()
        except IndexError:
            staging = None
        if staging is None or staging.size < size:
            staging = Staging(device, size)
        yield staging
        idle.append(staging)


def resident(array: Array, device: str) -> Array:
    """A copy that plans on this GPU read without uploading it again. It must not be changed."""
    staging = Staging(device, array.nbytes)
    (copy,) = staging.arrays({"": array}, 1).values()
    copy[...] = array
    staging.send([copy], wait=True)
    return copy


class LikeFiles:
    """Reads .npz files that have this skeleton. The arrays `same` must equal the first file's."""

    def __init__(
        self, skeleton: Skeleton, same: Mapping[str, Array], finite: Collection[str]
    ) -> None:
        mask, arrays = bytearray(b"\xff" * len(skeleton.content)), []
        for name, member in skeleton.members.items():
            for at in (*member.times_at, *(() if name in same else member.crcs_at)):
                mask[at : at + 4] = bytes(4)
            float_size = member.dtype.itemsize * (name in finite and member.dtype.kind == "f")
            checks = float_size, member.header_crc, member.crcs_at[-1], name in same
            arrays.append((member.start, member.size, *checks))
        self._names, self._same = list(skeleton.members), same
        self._compiled = native.LikeFiles(skeleton.size, arrays, skeleton.content, bytes(mask))

    def read(self, paths: Sequence[str], into: Mapping[str, Array]) -> int:
        """How many of the first files were read. `into` has room for all, without gaps."""
        places = {**self._same, **into}
        addresses = [
            native.address_of(places[name]) if name in places else 0 for name in self._names
        ]
        return self._compiled.read([*map(os.fsencode, paths)], addresses)
