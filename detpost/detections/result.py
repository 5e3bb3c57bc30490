"""The result of every stage."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array, is_tensor, like, stable_argsort, to_numpy
from detpost.base.formatting import counted

BOX_FORMATS = {4: "xyxy", 5: "rotated", 8: "quad"}
SPACES = ("image", "network", "unit", "unknown")
ROW_ARRAYS = ("boxes", "scores", "labels", "image_index", "source_index", "poses")
IMAGE_ARRAYS = ("image_ids", "image_shape")


@dataclass(eq=False, repr=False)
class Detections:
    """M detections on B images, as flat arrays ordered by image and then by rank.

    Arrays with a row for each detection are NumPy arrays or torch tensors, like the input that
    they came from. `image_ids` and `class_names` are always NumPy arrays.
    """

    boxes: Array
    """(M, 4) xyxy, (M, 5) rotated in clockwise degrees or (M, 8) quad. None for bare poses."""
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
    """Arrays of shape (M, ...), saved as row.NAME."""
    image_extras: dict[str, Array] = field(default_factory=dict)
    """Arrays of shape (B, ...), saved as image.NAME."""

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
        return "none" if self.boxes is None else BOX_FORMATS[self.boxes.shape[1]]

    def replace(self, **changes: Any) -> Detections:
        """A copy with some fields changed. The other arrays are shared."""
        return replace(self, **changes)

    def take(self, rows: Any) -> Detections:
        """The rows picked by an index array, a mask or a slice. Every image stays listed."""
        if isinstance(rows, slice):
            return self._map_rows(lambda array: array[rows])
        return self._map_rows(lambda array: array[like(rows, array)])

    def ranked(self) -> Detections:
        """Ordered by image, then by descending score; ties keep their order."""
        by_score = stable_argsort(-self.scores)
        return self.take(by_score[stable_argsort(self.image_index[by_score])])

    def image_offsets(self) -> Array:
        """(B + 1,) NumPy array: image i has the rows from offsets[i] up to offsets[i + 1]."""
        return np.searchsorted(to_numpy(self.image_index), np.arange(self.image_count + 1))

    def images(self, start: int, stop: int) -> Detections:
        """The images from `start` up to `stop`, as a result of their own."""
        first, last = np.searchsorted(to_numpy(self.image_index), [start, stop]).tolist()
        part = self.take(slice(first, last))._map_images(lambda array: array[start:stop])
        part.image_index = part.image_index - start
        return part

    def numpy(self) -> Detections:
        """The same result in NumPy arrays."""
        return self._map_rows(to_numpy)._map_images(to_numpy) if is_tensor(self.scores) else self

    def label_names(self) -> list[str]:
        """The class name of each row; "" where its label has none."""
        names = [] if self.class_names is None else self.class_names.tolist()
        return [names[label] if 0 <= label < len(names) else "" for label in self.labels.tolist()]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the .npz file that `detpost.load` and `numpy.load` open, whole or not at all.

        Equal results give equal bytes.
        """
        from detpost.detections.result_file import save

        save(self, path)

    def to_arrays(self) -> dict[str, Array]:
        """The NumPy arrays of the .npz file, by name."""
        from detpost.detections.schema import to_arrays

        return to_arrays(self)

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array]) -> Detections:
        """The inverse of `to_arrays`. Raises InputError on a wrong shape, type or version.

        Only `boxes` or `poses` is needed: scores default to 1, labels to 0 and the images to one.
        Rows that are not in a result's order are ranked.
        """
        from detpost.detections.schema import from_arrays

        return from_arrays(arrays)

    def _map_rows(self, change: Callable[[Array], Array]) -> Detections:
        present = {name: getattr(self, name) for name in ROW_ARRAYS}
        return self.replace(
            **{name: change(array) for name, array in present.items() if array is not None},
            row_extras={name: change(array) for name, array in self.row_extras.items()},
        )

    def _map_images(self, change: Callable[[Array], Array]) -> Detections:
        return self.replace(
            image_ids=change(self.image_ids),
            image_shape=None if self.image_shape is None else change(self.image_shape),
            image_extras={name: change(array) for name, array in self.image_extras.items()},
        )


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
