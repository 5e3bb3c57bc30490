"""What a training loop has for a batch of images, kept without waiting for its device."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detpost.base.arrays import Array, as_array, is_tensor, namespace, to_numpy
from detpost.base.errors import InputError
from detpost.detections import Detections, PaddedDetections, Ragged, masks

Batch: TypeAlias = Detections | PaddedDetections | Sequence[Mapping[str, Any]]

_COLUMNS = ("boxes", "scores", "labels", "keypoints", "iscrowd", "difficult", "area")
_MASK_THRESHOLD = 0.5


class Stacked(NamedTuple):
    """The rows of some images, in arrays of their own that may still be being computed."""

    columns: dict[str, Array]
    counts: Array
    """(B,) rows of each image. If the columns are padded, how many of each image's are real."""
    is_padded: bool = False
    masks: Ragged | None = None
    frames: Array = None

    @property
    def image_count(self) -> int:
        return len(self.counts)

    def numpy(self) -> Detections:
        columns, counts = {n: to_numpy(a) for n, a in self.columns.items()}, to_numpy(self.counts)
        if self.is_padded:
            real = np.arange(columns["scores"].shape[1]) < counts[:, None]
            columns = {name: array[real] for name, array in columns.items()}
        count = len(columns["boxes"])
        labels = columns.pop("labels", np.zeros(count))
        if (labels % 1).any():
            raise InputError("labels must be whole numbers.")
        return Detections(
            boxes=columns.pop("boxes"),
            scores=columns.pop("scores", np.ones(count)).astype(np.float32),
            labels=labels.astype(np.int64),
            image_index=np.arange(len(counts)).repeat(counts),
            source_index=np.arange(count),
            image_ids=np.arange(len(counts)),
            image_shape=self.frames,
            keypoints=columns.pop("keypoints", None),
            masks=self.masks,
            row_extras=columns,
        )


def kept(batch: Batch, compares: str, needed: Sequence[str]) -> Detections | Stacked:
    """Copies are taken, since a loop may write into its tensors again. `needed` are keys.

    Bitmaps are too large to keep, so where masks are compared they are encoded now.
    """
    if isinstance(batch, Detections):
        return batch
    if isinstance(batch, PaddedDetections):
        columns = {name: _stacked([getattr(batch, name)]) for name in ("boxes", "scores", "labels")}
        return Stacked(columns, _stacked([batch.counts]), is_padded=True)
    if not isinstance(batch, Sequence) or not all(isinstance(each, Mapping) for each in batch):
        raise InputError(
            "a batch must be Detections, PaddedDetections or a list with a dictionary for each "
            f"image; got {type(batch).__name__}."
        )
    if not batch:
        return Stacked({"boxes": np.zeros((0, 4))}, np.zeros(0, np.int64))
    names = [n for n in _COLUMNS if n in needed or any(n in image for image in batch)]
    names = [name for name in names if name != "keypoints" or compares == name]
    counts = [len(image.get("boxes", ())) for image in batch]
    columns = {name: _stacked(_values(batch, name, counts)) for name in names}
    _check_shapes(columns)
    if compares != "masks":
        return Stacked(columns, np.array(counts))
    bitmaps = _values(batch, "masks", counts, empty=True)
    runs = [masks.from_bitmaps(b > _MASK_THRESHOLD) for b in bitmaps if len(b)]
    frames = np.array([b.shape[-2:] if b.ndim > 2 else (0, 0) for b in bitmaps])
    every = Ragged.concatenate(runs) if runs else None
    return Stacked(columns, np.array(counts), False, every, frames)


def _values(
    batch: Sequence[Mapping[str, Any]], name: str, counts: list[int], empty: bool = False
) -> list[Array]:
    """Of each image; unless `empty`, of those with rows, whose shapes and types can be trusted."""
    values = []
    for number, (image, count) in enumerate(zip(batch, counts, strict=True)):
        if name not in image:
            raise InputError(f"image {number} of the batch has no '{name}'.")
        value = as_array(image[name])
        if tuple(value.shape[:1]) != (count,):
            raise InputError(
                f"image {number} of the batch has {count} boxes, and '{name}' of shape "
                f"{tuple(value.shape)}."
            )
        if (stated := getattr(getattr(value, "format", None), "name", "XYXY")) != "XYXY":
            raise InputError(f"the boxes must be XYXY; got {stated}.")
        values += [value] * (empty or count > 0)
    return values or [np.zeros({"boxes": (0, 4), "keypoints": (0, 0, 3)}.get(name, 0))]


def _stacked(arrays: list[Array]) -> Array:
    try:
        joined = namespace(arrays[0]).concatenate(arrays)
    except (ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"the images of a batch differ in their arrays: {error}") from None
    return joined.detach() if is_tensor(joined) else joined


def _check_shapes(columns: dict[str, Array]) -> None:
    for name, array in columns.items():
        axes, last = {"boxes": (2, 4), "keypoints": (3, 3)}.get(name, (1, len(array)))
        if (array.ndim, array.shape[-1]) != (axes, last):
            shape = ("(N,)", "(N, 4)", "(N, K, 3)")[axes - 1]
            raise InputError(f"'{name}' must have shape {shape}; got {tuple(array.shape)}.")


def stated_ids(batch: Batch | None) -> list[Any] | None:
    """The `image_id` of each dictionary, if all have one."""
    images = batch if isinstance(batch, list | tuple) else ()
    stated = all(isinstance(image, Mapping) and "image_id" in image for image in images)
    return [image["image_id"] for image in images] if images and stated else None
