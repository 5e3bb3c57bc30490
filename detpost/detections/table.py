"""The arrays of a result, and picking its rows and images."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from detpost.base.arrays import A, Array, as_array, is_tensor, like, stable_argsort, to_numpy
from detpost.base.errors import InputError
from detpost.base.formatting import counted
from detpost.base.libraries import library
from detpost.detections.fields import ALL_BOX_FORMATS, IMAGE_FIELDS, ROW_FIELDS
from detpost.detections.masks import to_bitmaps
from detpost.detections.ragged import Ragged
from detpost.detections.schema import checked_fields, flattened, is_result

if TYPE_CHECKING:
    from typing_extensions import Self

Table = TypeVar("Table", bound="DetectionTable")


@dataclass(eq=False, repr=False)
class DetectionTable(Generic[A]):
    """What `Detections` is to the modules of this folder that its other methods call."""

    boxes: A
    """(M, 4) xyxy, (M, 5) rotated in clockwise degrees or (M, 8) quad. None for bare poses.

    Or (M, 7) box3d: centre x, y, z, length, width, height, and yaw in radians, counter-clockwise
    about z, which points up.
    """
    scores: A
    """(M,) float32."""
    labels: A
    """(M,) int64; 0 where there are no classes."""
    image_index: A
    """(M,) int64, the row of `image_ids`."""
    source_index: A
    """(M,) int64, the anchor, row or vote cell of the input that the detection came from."""
    image_ids: Array
    """(B,) integers or text. Images without detections stay listed."""
    image_shape: Any = None
    """(B, 2) height and width of the frame that the boxes are in, or None."""
    space: str = "unknown"
    """image, network (the resized input), unit (0..1) or unknown."""
    class_names: Array = None
    """(C,) text, indexed by label, or None."""
    poses: A | Any = None
    """(M, 7) float32 quaternion w, x, y, z and translation in metres, or None."""
    has_rotation: bool = False
    """Whether the quaternions of `poses` were estimated."""
    row_extras: dict[str, Any] = field(default_factory=dict)
    """Arrays of shape (M, ...), saved as row.NAME. One of uneven rows is a `Ragged`."""
    image_extras: dict[str, Any] = field(default_factory=dict)
    """Arrays of shape (B, ...), saved as image.NAME."""
    keypoints: A | Any = None
    """(M, K, 3) float32 x, y and a score, in the frame of the boxes, or None."""
    masks: Ragged | None = None
    """The uint32 run lengths of each mask on `image_shape`, in COCO's order, or None."""
    numbered: bool = True
    """False if the input only named its classes, so that detpost made the labels up."""

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        kind = "poses" if self.boxes is None else f"{self.box_format} boxes"
        images = counted(self.image_count, "image")
        return f"<Detections: {len(self)} {kind} on {images}, {self.space} space>"

    def __getitem__(self, rows: Any) -> Self:
        """`take`, as in `detections[detections.scores > 0.5]`."""
        return self.take(rows)

    def __iter__(self) -> Iterator[Self]:
        """Each detection as a result of one row. See also `by_image`."""
        return (self.take(slice(row, row + 1)) for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """To NumPy a result is one object, and no sequence of results without end."""
        held = np.empty((), object)
        held[()] = self
        return held

    @property
    def image_count(self) -> int:
        return len(self.image_ids)

    @property
    def box_format(self) -> str:
        return "none" if self.boxes is None else ALL_BOX_FORMATS[self.boxes.shape[1]]

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. The other arrays are shared."""
        return type(self)(**{**self.__dict__, **changes})

    def take(self, rows: Any) -> Self:
        """The rows picked by indices, one index, a mask or a slice. Every image stays listed.

        Rows stay with their images. Within an image they come in the order of `rows`.
        """
        if isinstance(rows, slice) and (rows.step or 1) > 0:
            return self._map_rows(lambda array: array[rows])
        rows = self._picker(rows)
        if self.image_count > 1 and not _is_mask(rows):
            images = self.image_index[like(rows, self.image_index)]
            if is_tensor(images) or (images[1:] < images[:-1]).any():
                rows = like(rows, images)[stable_argsort(images)]
        return self.reordered(rows)

    def reordered(self, rows: Array) -> Self:
        """The rows of an array of indices or a mask, in just that order, whatever it breaks."""
        if type(self.scores) is not np.ndarray or type(rows) is not np.ndarray:
            return self._map_rows(lambda array: array[like(rows, array)])
        if _is_mask(rows):
            rows = np.arange(len(self))[rows]
        # For rows of several numbers, `take` is some times faster than an index.
        return self._map_rows(
            lambda a: a.take(rows, axis=0) if type(a) is np.ndarray else a[like(rows, a)]
        )

    def ranked(self) -> Self:
        """Ordered by image, then by descending score; ties keep their order."""
        scores, images = self.scores, self.image_index
        if not is_tensor(scores):  # Most files are in rank order within each image, or altogether.
            if (images[1:] < images[:-1]).any():
                order = stable_argsort(images)
                scores, images = scores[order], images[order]
            else:
                order = None
            if ((scores[1:] <= scores[:-1]) | (images[1:] != images[:-1])).all():
                return self.replace() if order is None else self.reordered(order)
            if scores.dtype == np.float32 and not np.isnan(scores).any():
                # One key for both, so that sorting finds the images in order already.
                bits = (np.float32(0) - scores).view(np.int32)
                keys = (images.astype(np.int64) << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
                by_key = stable_argsort(keys)
                return self.reordered(by_key if order is None else order[by_key])
        by_score = stable_argsort(-self.scores)
        return self.reordered(by_score[stable_argsort(self.image_index[by_score])])

    def image_offsets(self) -> Array:
        """(B + 1,) NumPy array: image i has the rows from offsets[i] up to offsets[i + 1]."""
        return np.searchsorted(to_numpy(self.image_index), np.arange(self.image_count + 1))

    def images(self, start: int, stop: int) -> Self:
        """The images from `start` up to `stop`, as a result of their own.

        The bounds are those of a slice: they may be negative, or beyond the last image.
        """
        start, stop, _ = slice(start, stop).indices(self.image_count)
        first, last = np.searchsorted(to_numpy(self.image_index), [start, stop]).tolist()
        return self._part(slice(first, last), start, stop)

    def by_image(self) -> Iterator[tuple[int | str, Self]]:
        """The id of each image, with or without detections, and the image as a result."""
        spans = zip(self.image_ids.tolist(), pairwise(self.image_offsets().tolist()), strict=True)
        for row, (image_id, span) in enumerate(spans):
            yield image_id, self._part(slice(*span), row, row + 1)

    def bitmaps(self) -> A:
        """(M, H, W) bool: the masks, which must be on frames of one size, as those of an image."""
        if self.masks is None:
            raise InputError("this result has no masks.")
        sizes = to_numpy(self.image_shape).astype(np.int64)
        sizes = sizes[to_numpy(self.image_index)] if len(self) else sizes[:1]
        if (sizes != sizes[:1]).any():
            raise InputError("the images differ in size. Pick one with image or by_image.")
        frame = sizes.max(axis=0, initial=0).tolist()
        bitmaps: A = like(to_bitmaps(self.masks, *frame), self.scores)
        return bitmaps

    def numpy(self) -> Self:
        """The same result in NumPy arrays."""
        on_host = isinstance(self.scores, np.ndarray)
        return self if on_host else self._map_rows(_on_host)._map_images(_on_host)

    def to(self, device: Any) -> Self:
        """The same result in torch tensors on this device. Ids, text and masks stay on the host."""
        model = library("torch", "Detections.to").empty(0, device=device)

        def moved(array: Array) -> Array:
            return like(array, model) if is_tensor(array) or array.dtype.kind in "biufc" else array

        return self._map_rows(moved)._map_images(moved).replace(image_ids=self.image_ids)

    def label_names(self) -> list[str]:
        """The class name of each row; "" where its label has none."""
        if self.class_names is None:
            return [""] * len(self)
        used, places = np.unique(to_numpy(self.labels), return_inverse=True)
        named = (used >= 0) & (used < len(self.class_names))
        names = np.full(len(used), "", object)
        names[named] = self.class_names[used[named]].tolist()
        return [*names[places].tolist()]

    def arrays(self) -> dict[str, Any]:
        """The arrays that follow the rows or the images, as they are, under their file's names."""
        own = self.__dict__
        arrays = {name: own[name] for name in _FIELDS if own[name] is not None}
        for name, array in self.row_extras.items():
            arrays[f"row.{name}"] = array
        for name, array in self.image_extras.items():
            arrays[f"image.{name}"] = array
        return arrays

    def columns(self) -> dict[str, Any]:
        """`arrays` on the host, and what holds for the whole result, such as `space`."""
        whole = {
            "class_names": self.class_names,
            "numbered": None if self.numbered else False,
            "has_rotation": None if self.poses is None else bool(self.has_rotation),
            "space": self.space,
            "box_format": self.box_format,
        }
        return {n: _on_host(a) for n, a in (self.arrays() | whole).items() if a is not None}

    def to_arrays(self) -> dict[str, Array]:
        """The NumPy arrays of the .npz file, by name."""
        return flattened(self.columns())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`. Raises InputError on a wrong shape, type or version.

        Only `boxes` or `poses` is needed: scores default to 1, labels to 0 and the images to one.
        Rows that are not in a result's order are ranked.
        """
        detections = cls(**checked_fields(arrays))
        # A stage's own order stands: soft NMS and pose targets do not leave scores descending.
        by_image = not (detections.image_index[1:] < detections.image_index[:-1]).any()
        return detections if by_image and is_result(arrays) else detections.ranked()

    @classmethod
    def empty(cls) -> Self:
        """A result without images."""
        none: Any = np.empty(0, np.int64)
        scores = none.astype(np.float32)
        return cls(scores.reshape(0, 4), scores, none, none, none, none)

    def _part(self, rows: slice, start: int, stop: int) -> Self:
        part = self.take(rows)._map_images(lambda array: array[start:stop])
        part.image_index = part.image_index - start
        return part

    def _picker(self, rows: Any) -> Array:
        """Any way of picking rows, as a flat array of indices or a mask."""
        if isinstance(rows, slice):
            return np.arange(len(self))[rows]
        rows = as_array(rows)
        if not is_tensor(rows) and not rows.size:
            rows = rows.astype(np.int64)
        if is_tensor(rows) and str(rows.dtype) == "torch.uint8":  # Which torch takes for a mask.
            rows = rows != 0
        whole = "int" in str(rows.dtype) if is_tensor(rows) else rows.dtype.kind in "iu"
        if rows.ndim > 1 or not (whole or (_is_mask(rows) and rows.ndim)):
            raise IndexError(
                "detections are picked by indices, a mask or a slice; "
                f"got {rows.dtype} of shape {tuple(rows.shape)}."
            )
        return rows.reshape(-1)

    def _map_rows(self, change: Callable[[Array], Array]) -> Self:
        own = self.__dict__
        return self.replace(
            **{name: change(own[name]) for name in ROW_FIELDS if own[name] is not None},
            row_extras={name: change(array) for name, array in self.row_extras.items()},
        )

    def _map_images(self, change: Callable[[Array], Array]) -> Self:
        return self.replace(
            image_ids=change(self.image_ids),
            image_shape=None if self.image_shape is None else change(self.image_shape),
            image_extras={name: change(array) for name, array in self.image_extras.items()},
        )


_FIELDS = (*ROW_FIELDS, *IMAGE_FIELDS)


def _is_mask(rows: Array) -> bool:
    return str(rows.dtype) == "torch.bool" if is_tensor(rows) else bool(rows.dtype.kind == "b")


def _on_host(array: Array) -> Array:
    return array if isinstance(array, np.ndarray | Ragged) else to_numpy(array)
