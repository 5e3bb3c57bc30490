"""Files of one layout as one batch: which arrays are stacked, and reading files into their rows."""

from __future__ import annotations

import struct
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from detpost.backend.loading import READS_LIKE_FILES, LikeFiles, resident
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.npz.skeleton import read_skeleton
from detpost.batch.inputs import Source
from detpost.detections import Detections
from detpost.ops.stage import Arrays
from detpost.pipeline.names import DESCRIPTIONS
from detpost.pipeline.pipeline import Bound, Pipeline

_IMAGE_RANKS = {"image_ids": 1, "image_shape": 2, "image_hw": 2, "input_hw": 2, "ratio": 1}
_LARGEST_FILE = 64 << 20  # A larger one is a batch by itself.
_WORTH_KEEPING = 1 << 16  # on the GPU, in bytes


class Stacking:
    """Learnt from one file. Arrays go by the names that the files give them.

    A model is an array with the shape and type of one file's share of a batch.
    """

    def __init__(self, source: Source, arrays: Arrays, detections: Detections) -> None:
        self.source, self.images = source, detections.image_count
        self.large: dict[str, Array] = {}
        """Models of what only the head reads. These are held for a few files at a time."""
        self.small: dict[str, Array] = {}
        """Models of the other arrays that differ from file to file."""
        self.dropped: dict[str, Array] = {}
        """Models of those that are not read."""
        self.same: dict[str, Array] = {}
        """What every file must have just as the first has it."""
        self.finite: set[str] = set()
        """Those in which NaN and infinity are reported, so that a file with any runs alone."""
        self.extras = extras_of(detections)
        self.names = list(arrays)
        self._layout = _layout_of(arrays)
        self._resident: dict[tuple[str, int], tuple[Array, Array]] = {}

    @staticmethod
    def of(
        source: Source, arrays: Arrays, pipeline: Pipeline, bound: Bound, detections: Detections
    ) -> Stacking | None:
        """`detections` is the file's own result. None if such files cannot be stacked."""
        if bound.head is None or not (axes := bound.head.batch_axes(bound.arrays)):
            return None
        stacking, images = Stacking(source, arrays, detections), detections.image_count
        if np.shape(bound.arrays.get("ratio", 1)) not in ((), (1,), (images,)) or not images:
            return None
        read_as = {id(array): name for name, array in bound.arrays.items()}
        for own, array in arrays.items():
            name = read_as.get(id(array), "")
            if not array.dtype.isnative or array.dtype.char in "gGMm":
                return None
            if (model := _model(name, array, axes, bound, images)) is None:
                stacking.same[own] = np.array(array, order="C")
            elif pipeline.extras.get(name) == "drop":
                stacking.dropped[own] = model
            elif name in axes and name not in DESCRIPTIONS:
                stacking.large[own] = model
            else:
                stacking.small[own] = model
            if bound.head.reads(name):
                stacking.finite.add(own)
        size = sum(array.nbytes for array in arrays.values())
        return stacking if stacking.file_bytes and size <= _LARGEST_FILE else None

    @cached_property
    def file_bytes(self) -> int:
        return sum(model.nbytes for model in self.large.values())

    @property
    def is_stored(self) -> bool:
        """Whether such files are read straight into their rows, at the speed of memory."""
        return self._reader is not None

    def read(self, sources: Sequence[Source], into: dict[str, Array]) -> int:
        """Reads as many of the first files as are stored just like the one it has learnt from."""
        paths = []
        for source in sources:
            if source.size != self.source.size or not source.path.endswith(".npz"):
                break
            paths.append(source.path)
        if (
            not paths
            or self._reader is None
            or any(into[n].dtype != m.dtype for n, m in self.small.items())
        ):
            return 0
        count = self._reader.read(paths, into)
        texts = [
            into[name][: count * self.images] for name in self.small if into[name].dtype.kind == "U"
        ]
        return 0 if any(t.view(np.uint32).max(initial=0) > sys.maxunicode for t in texts) else count

    def fits(self, arrays: Arrays) -> bool:
        return _layout_of(arrays) == self._layout and all(
            arrays[name].dtype == array.dtype and arrays[name].tobytes() == array.tobytes()
            for name, array in self.same.items()
        )

    def on_device(self, arrays: Arrays, device: str) -> dict[str, Array]:
        """Arrays that are the same in every batch, as that device reads them fastest."""
        placed = dict(arrays)
        for name, array in arrays.items():
            if device != "cpu" and array.nbytes >= _WORTH_KEEPING and array.dtype.kind == "f":
                if (device, id(array)) not in self._resident:
                    self._resident.setdefault((device, id(array)), (array, resident(array, device)))
                placed[name] = self._resident[device, id(array)][1]
        return placed

    @cached_property
    def _reader(self) -> LikeFiles | None:
        if not READS_LIKE_FILES or not self.source.path.endswith(".npz"):
            return None
        try:
            with open(self.source.path, "rb", buffering=0) as file:
                skeleton = read_skeleton(file)
        except (OSError, InputError, struct.error):  # It has changed since it was read.
            return None
        models = {**self.large, **self.small, **self.dropped, **self.same}
        if skeleton is None or _layout_of(skeleton.members) != self._layout:
            return None
        if any(member.size != models[name].nbytes for name, member in skeleton.members.items()):
            return None
        return LikeFiles(skeleton, self.same, self.finite)


def extras_of(detections: Detections) -> object:
    """What a result has made of its input's spare arrays. Stacking must not change that."""
    extras = detections.row_extras, detections.image_extras
    return [{name: np.shape(array)[1:] for name, array in each.items()} for each in extras]


def _model(name: str, array: Array, axes: Mapping[str, bool], bound: Bound, images: int) -> Array:
    """Of an array that belongs to the images of its file. None for one that is common to all."""
    if name in axes:
        batched = axes[name]
    elif name in _IMAGE_RANKS:
        batched = array.ndim == _IMAGE_RANKS[name]
    elif name in bound.spare:
        rows = bound.head and bound.head.row_shape(bound.arrays)
        batched = array.shape[:1] == (images,) != rows  # Else its first axis is that of the rows.
    else:
        return None
    shape = array.shape if batched else (1, *array.shape)
    return np.broadcast_to(np.zeros((), array.dtype), shape) if shape[0] == images else None


def _layout_of(arrays: Arrays) -> list[object]:
    """Text of any length is alike."""
    return [(name, a.shape, a.dtype.kind == "U" or a.dtype.str) for name, a in arrays.items()]
