"""Small inputs joined into one batch for the GPU, and a batch split when it does not fit."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import DeviceMemoryError
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Arrays, Head


class Batch(NamedTuple):
    """A head's input, sorted into what belongs to images and what is common to them."""

    per_image: dict[str, Array]
    """Each with a leading axis of length `size`."""
    common: dict[str, Array]
    size: int

    @property
    def arrays(self) -> dict[str, Array]:
        return {**self.common, **self.per_image}

    def images(self, start: int, stop: int) -> "Batch":
        part = {name: array[start:stop] for name, array in self.per_image.items()}
        return Batch(part, self.common, stop - start)

    def fits(self, other: "Batch") -> bool:
        """Whether the two can be joined as they are. Nothing is ever padded."""
        return (
            _layout(self.per_image, 1) == _layout(other.per_image, 1)
            and _layout(self.common, 0) == _layout(other.common, 0)
            and all(
                array is other.common[name] or array.tobytes() == other.common[name].tobytes()
                for name, array in self.common.items()
            )
        )


def as_batch(head: Head, arrays: Arrays) -> Batch | None:
    """None if this input cannot be joined or split. Ids are left out: the pipeline adds them."""
    axes = head.batch_axes(arrays)
    sizes = {arrays[name].shape[:1] for name, batched in axes.items() if batched} or {(1,)}
    if not axes or len(sizes) > 1 or sizes == {()}:
        return None
    ((size,),) = sizes
    per_image, common = {}, {}
    for name, array in arrays.items():
        if name == "image_ids":
            continue
        if name in axes:
            per_image[name] = array if axes[name] else np.broadcast_to(array, (size, *array.shape))
        elif head.reads(name):
            common[name] = array
    return Batch(per_image, common, size)


def detect_joined(head: Head, batches: Sequence[Batch], device: str) -> list[Detections]:
    """The result of each of these batches, which fit each other, from one call."""
    first, ends = batches[0], list(accumulate(batch.size for batch in batches))
    joined = {
        name: np.concatenate([b.per_image[name] for b in batches]) for name in first.per_image
    }
    detections = detect_splitting(head, {**first.common, **joined}, device)
    return [detections.images(start, stop) for start, stop in pairwise([0, *ends])]


def detect_splitting(head: Head, arrays: Arrays, device: str) -> Detections:
    """`head.detect`, on halves of the batch for as long as the GPU is out of memory."""
    try:
        return head.detect(arrays, device)
    except DeviceMemoryError:
        batch = as_batch(head, arrays)
        if batch is None or batch.size < 2:
            raise
    halves = pairwise([0, batch.size // 2, batch.size])
    return concatenate([detect_splitting(head, batch.images(*h).arrays, device) for h in halves])


def _layout(arrays: Arrays, first_axis: int) -> dict[str, object]:
    return {name: (array.dtype, array.shape[first_axis:]) for name, array in arrays.items()}
