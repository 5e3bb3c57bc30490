"""The result of every stage."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array, as_array, is_tensor, like, stable_argsort, to_numpy
from detpost.base.errors import ConfigError
from detpost.base.files import FilePath, atomic_output, reading
from detpost.base.formatting import counted
from detpost.detections.fields import ALL_BOX_FORMATS, BOX_FORMATS, IMAGE_FIELDS, ROW_FIELDS, SPACES
from detpost.detections.ragged import Ragged
from detpost.detections.schema import checked_fields, flattened, is_result

__all__ = ["BOX_FORMATS", "SPACES", "Detections", "PaddedDetections", "load"]


@dataclass(eq=False, repr=False)
class Detections:
    """M detections on B images, as flat arrays ordered by image and then by rank.

    Arrays with a row for each detection are NumPy arrays or torch tensors, like the input that
    they came from. `image_ids`, `class_names`, `masks` and text are always on the host.

    The constructor takes its arguments on trust, and does nothing but keep them. `from_arrays`
    checks them.
    """

    boxes: Array
    """(M, 4) xyxy, (M, 5) rotated in clockwise degrees or (M, 8) quad. None for bare poses.

    Or (M, 7) box3d: centre x, y, z, length, width, height, and yaw in radians, counter-clockwise
    about z, which points up.
    """
    scores: Array
    """(M,) float32."""
    labels: Array
    """(M,) int64; 0 where there are no classes."""
    image_index: Array
    """(M,) int64, the row of `image_ids`."""
    source_index: Array
    """(M,) int64, the anchor, row or vote cell of the input that the detection came from."""
    image_ids: Array
    """(B,) integers or text. Images without detections stay listed."""
    image_shape: Array = None
    """(B, 2) height and width of the frame that the boxes are in, or None."""
    space: str = "unknown"
    """image, network (the resized input), unit (0..1) or unknown."""
    class_names: Array = None
    """(C,) text, indexed by label, or None."""
    poses: Array = None
    """(M, 7) float32 quaternion w, x, y, z and translation in metres, or None."""
    has_rotation: bool = False
    """Whether the quaternions of `poses` were estimated."""
    row_extras: dict[str, Array] = field(default_factory=dict)
    """Arrays of shape (M, ...), saved as row.NAME. One of uneven rows is a `Ragged`."""
    image_extras: dict[str, Array] = field(default_factory=dict)
    """Arrays of shape (B, ...), saved as image.NAME."""
    keypoints: Array = None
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

    @property
    def image_count(self) -> int:
        return len(self.image_ids)

    @property
    def box_format(self) -> str:
        return "none" if self.boxes is None else ALL_BOX_FORMATS[self.boxes.shape[1]]

    def replace(self, **changes: Any) -> Detections:
        """A copy with some fields changed. The other arrays are shared."""
        return Detections(**{**self.__dict__, **changes})

    def take(self, rows: Any) -> Detections:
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

    def reordered(self, rows: Array) -> Detections:
        """The rows of an array of indices or a mask, in just that order, whatever it breaks."""
        if is_tensor(self.scores) or is_tensor(rows):
            return self._map_rows(lambda array: array[like(rows, array)])
        if _is_mask(rows):
            rows = np.arange(len(self))[rows]
        # For rows of several numbers, `take` is some times faster than an index.
        return self._map_rows(
            lambda a: a.take(rows, axis=0) if type(a) is np.ndarray else a[like(rows, a)]
        )

    def ranked(self) -> Detections:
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
        by_score = stable_argsort(-self.scores)
        return self.reordered(by_score[stable_argsort(self.image_index[by_score])])

    def image_offsets(self) -> Array:
        """(B + 1,) NumPy array: image i has the rows from offsets[i] up to offsets[i + 1]."""
        return np.searchsorted(to_numpy(self.image_index), np.arange(self.image_count + 1))

    def images(self, start: int, stop: int) -> Detections:
        """The images from `start` up to `stop`, as a result of their own.

        The bounds are those of a slice: they may be negative, or beyond the last image.
        """
        start, stop, _ = slice(start, stop).indices(self.image_count)
        first, last = np.searchsorted(to_numpy(self.image_index), [start, stop]).tolist()
        part = self.take(slice(first, last))._map_images(lambda array: array[start:stop])
        part.image_index = part.image_index - start
        return part

    def numpy(self) -> Detections:
        """The same result in NumPy arrays."""
        return self._map_rows(_on_host)._map_images(_on_host) if is_tensor(self.scores) else self

    def label_names(self) -> list[str]:
        """The class name of each row; "" where its label has none."""
        if self.class_names is None:
            return [""] * len(self)
        used, places = np.unique(to_numpy(self.labels), return_inverse=True)
        named = (used >= 0) & (used < len(self.class_names))
        names = np.full(len(used), "", object)
        names[named] = self.class_names[used[named]].tolist()
        return [*names[places].tolist()]

    def save(self, path: FilePath) -> None:
        """Write the .npz file that `detpost.load` and `numpy.load` open, whole or not at all.

        Equal results give equal bytes.
        """
        from detpost.detections.result_file import write_whole

        if os.fspath(path).lower().endswith((".json", ".jsonl", ".csv", ".txt")):
            raise ConfigError(
                f"save writes an .npz file, which the name {path} would hide. For other formats, "
                "call detpost.write, or save it as .npz and run `detpost convert`."
            )
        columns = self.columns()
        with atomic_output(path) as file:
            write_whole(file, columns)

    def arrays(self) -> dict[str, Array]:
        """The arrays that follow the rows or the images, as they are, under their file's names."""
        own = self.__dict__
        arrays = {name: own[name] for name in _FIELDS if own[name] is not None}
        for name, array in self.row_extras.items():
            arrays[f"row.{name}"] = array
        for name, array in self.image_extras.items():
            arrays[f"image.{name}"] = array
        return arrays

    def columns(self) -> dict[str, Array]:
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

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array]) -> Detections:
        """The inverse of `to_arrays`. Raises InputError on a wrong shape, type or version.

        Only `boxes` or `poses` is needed: scores default to 1, labels to 0 and the images to one.
        Rows that are not in a result's order are ranked.
        """
        detections = Detections(**checked_fields(arrays))
        # A stage's own order stands: soft NMS and pose targets do not leave scores descending.
        by_image = not (detections.image_index[1:] < detections.image_index[:-1]).any()
        return detections if by_image and is_result(arrays) else detections.ranked()

    def _picker(self, rows: Any) -> Array:
        """Any way of picking rows, as a flat array of indices or a mask."""
        if isinstance(rows, slice):
            return np.arange(len(self))[rows]
        rows = as_array(rows)
        if not is_tensor(rows) and not rows.size:
            rows = rows.astype(np.int64)
        whole = "int" in str(rows.dtype) if is_tensor(rows) else rows.dtype.kind in "iu"
        if rows.ndim > 1 or not (whole or (_is_mask(rows) and rows.ndim)):
            raise IndexError(
                "detections are picked by indices, a mask or a slice; "
                f"got {rows.dtype} of shape {tuple(rows.shape)}."
            )
        return rows.reshape(-1)

    def _map_rows(self, change: Callable[[Array], Array]) -> Detections:
        own = self.__dict__
        return self.replace(
            **{name: change(own[name]) for name in ROW_FIELDS if own[name] is not None},
            row_extras={name: change(array) for name, array in self.row_extras.items()},
        )

    def _map_images(self, change: Callable[[Array], Array]) -> Detections:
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


def load(path: FilePath) -> Detections:
    """Open a result's .npz file, as NumPy arrays. Nothing is ever unpickled.

    Raises InputError if the file is damaged, is no result, or is of a later format version.
    """
    from detpost.base.npz.reader import read_npz

    with reading(path), open(path, "rb", buffering=0) as file:
        return Detections.from_arrays(read_npz(file))


class PaddedDetections(NamedTuple):
    """A result of fixed shape, which the host never waits for. Image i has `counts[i]` rows."""

    boxes: Array
    """(B, cap, k), filled with 0."""
    scores: Array
    """(B, cap) float32, filled with 0."""
    labels: Array
    """(B, cap) int64, filled with -1."""
    source_index: Array
    """(B, cap) int64, filled with -1."""
    counts: Array
    """(B,) int64."""


class PaddedPoses(NamedTuple):
    """The fields of `PaddedDetections`, and a pose for each row."""

    boxes: Array
    scores: Array
    labels: Array
    source_index: Array
    counts: Array
    poses: Array
    """(B, cap, 7) float32, filled with 0."""
