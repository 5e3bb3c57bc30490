"""Objects that are drawn as shapes and named by their class, gathered into one result."""

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.formatting import listing
from detpost.base.text import read_bytes
from detpost.detections import Detections, Ragged
from detpost.detections.classes import ClassMatcher, number_names
from detpost.detections.columns import text_array
from detpost.detections.geometry import to_quads
from detpost.detections.images import FILE_NAME, IMAGE_EXTENSIONS
from detpost.formats.catalog import label_files
from detpost.formats.labels.polygons import outline
from detpost.formats.text.folders import image_id_of
from detpost.formats.text.numbers import NumberReader
from detpost.formats.text.shapes import OUTLINES, with_masks

Box = list[float]
"""x1, y1, x2, y2; or cx, cy, w, h and clockwise degrees; or four corners."""

_ABSENT = {"difficult": False, "occluded": False, "truncated": False, "track_id": -1}


class Shapes:
    """A reader adds images and objects, and then asks for the `detections`."""

    def __init__(self) -> None:
        self.class_names: list[str] = []
        """The classes that the files declare, in their order."""
        self.left_out: Counter[str] = Counter()
        """Shapes that are not read, by kind."""
        self._images: list[tuple[str, str, Sequence[float]]] = []
        self._objects: list[tuple[int, str, Box, dict[str, Any]]] = []
        self._outlines: dict[Hashable, tuple[int, list[Sequence[float]]]] = {}
        """The row and the polygons of each object that has any."""

    def add_image(self, image_id: str, file_name: str, size: Sequence[float]) -> int:
        """`size` is height and width, or zeros. Returns the image's index."""
        self._images.append((image_id, file_name, size))
        return len(self._images) - 1

    def add_own_image(self, stem: str, photograph: Any, size: Sequence[float]) -> int:
        """The image of a file that describes one, and that has this stem.

        Of the `photograph` that it names only the extension counts, since people rename both files.
        """
        name = photograph.strip().replace("\\", "/") if isinstance(photograph, str) else ""
        stated, extension = os.path.splitext(name.rpartition("/")[2])
        stem = stem or stated or "stdin"
        is_known = extension.lower() in IMAGE_EXTENSIONS
        return self.add_image(stem, stem + extension if is_known else "", size)

    def add(self, image: int, name: str, box: Box, **fields: Any) -> None:
        """`fields` are score, difficult, occluded, truncated and track_id."""
        self._objects.append((image, name, box, fields))

    def add_outline(
        self, image: int, name: str, points: Sequence[float], group: Hashable, **fields: Any
    ) -> None:
        """A polygon. Those of one group are parts of one object, whose box encloses them."""
        key = (image, name, group) if group is not None else len(self._objects)
        row, parts = self._outlines.setdefault(key, (len(self._objects), []))
        if not parts:
            self.add(image, name, [], **fields)
        parts.append(points)
        box = self._objects[row][2]
        box[:] = enclosing([*box, *points])

    def add_mask(
        self,
        image: int,
        name: str,
        bitmap: Array,
        corner: Sequence[float],
        group: Hashable,
        **fields: Any,
    ) -> None:
        """`corner` is where the bitmap's top left is."""
        if len(points := outline(bitmap) + corner):
            self.add_outline(image, name, points.ravel().tolist(), group, **fields)
        else:
            self.left_out["empty mask"] += 1

    def detections(self) -> Detections:
        self._warn()
        images, names, boxes, fields = (
            zip(*self._objects, strict=True) if self._objects else [()] * 4
        )
        ids, file_names, sizes = zip(*self._images, strict=True) if self._images else [()] * 3
        labels, class_names = number_names(names)
        extras: dict[str, Array] = {
            key: np.array([each.get(key, absent) for each in fields])
            for key, absent in _ABSENT.items()
            if any(each.get(key, absent) != absent for each in fields)
        }
        if self._outlines:
            texts = {row: json.dumps(parts) for row, parts in self._outlines.values()}
            extras[OUTLINES] = Ragged.from_texts(texts.get(row, "") for row in range(len(names)))
        shapes = np.array(sizes, float).reshape(-1, 2)
        detections = Detections(
            boxes=_of_one_kind(boxes),
            scores=astype(np.array([each.get("score", 1.0) for each in fields], float), "float32"),
            labels=labels,
            image_index=np.array(images, np.int64),
            source_index=np.arange(len(names)),
            image_ids=text_array(list(ids)),
            image_shape=shapes.astype(np.int64) if len(ids) and shapes.all() else None,
            space="image",
            class_names=class_names,
            numbered=False,
            row_extras=extras,
            image_extras={FILE_NAME: text_array(list(file_names))} if any(file_names) else {},
        )
        if self.class_names:
            detections = ClassMatcher(dict(enumerate(dict.fromkeys(self.class_names)))).apply(
                detections
            )
        return with_masks(detections.replace(numbered=False).ranked())

    def _warn(self) -> None:
        if self.left_out:
            kinds = listing([f"{count:,} {kind}" for kind, count in self.left_out.most_common()])
            warn(f"these shapes are left out: {kinds}.")


class ShapeReader(NamedTuple):
    """The functions of a format's module, from the one that reads the bytes of a file."""

    add_file: Callable[[Shapes, bytes, str], None]
    """Is also given the file's stem, or "" for a stream."""
    extension: str

    def read(self, file: BinaryIO) -> Detections:
        path, shapes = getattr(file, "name", None), Shapes()
        self.add_file(shapes, read_bytes(file), image_id_of(path) if isinstance(path, str) else "")
        return shapes.detections()

    def read_folder(self, folder: FilePath) -> Detections:
        if not (paths := label_files(folder, self.extension)):
            raise InputError(f"there are no {self.extension} files in it.")
        return self.read_files(paths, folder)

    def read_files(self, paths: Sequence[FilePath], folder: FilePath | None = None) -> Detections:
        shapes = Shapes()
        for path in paths:
            with reading(os.path.basename(path) if folder else path):
                self.add_file(shapes, read_bytes(path), image_id_of(path))
        return shapes.detections()


def _of_one_kind(boxes: Sequence[Box]) -> Array:
    """Upright boxes if all are, else rotated boxes if there are no quads, else quads."""
    widths = np.array(list(map(len, boxes)), np.int64)
    joined = np.zeros((len(boxes), widths.max(initial=4)))
    for width in np.unique(widths).tolist():
        part = np.array([box for box in boxes if len(box) == width], float)
        if joined.shape[1] == 8:
            part = to_quads(part)
        elif width < joined.shape[1]:
            part = np.hstack([part[:, :2] / 2 + part[:, 2:] / 2, part[:, 2:] - part[:, :2]])
        joined[widths == width, : part.shape[1]] = part
    return joined


def enclosing(points: Sequence[float]) -> Box:
    """The upright box around x, y, x, y..."""
    xs, ys = points[0::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def turned(box: Box, degrees: float) -> Box:
    """An upright box, turned clockwise about its centre."""
    x1, y1, x2, y2 = box
    return [x1 / 2 + x2 / 2, y1 / 2 + y2 / 2, x2 - x1, y2 - y1, degrees] if degrees % 360 else box


def finite_numbers(cells: Mapping[str, Any], place: str) -> list[float]:
    """The values of named fields, such as those of one box. `place` names it in an error."""
    try:
        values = list(map(float, cells.values()))
    except (TypeError, ValueError, OverflowError):
        columns = {name: ["" if cell is None else cell] for name, cell in cells.items()}
        values = [float(each[0]) for each in NumberReader(lambda _: place).floats(columns).values()]
    if not math.isfinite(sum(values)):
        raise InputError(f"{place}: a number is NaN or infinite.")
    return values


def coordinates(cells: Iterable[Any], place: str) -> list[float]:
    return finite_numbers({f"coordinate {n}": cell for n, cell in enumerate(cells, 1)}, place)


def image_size(height: Any, width: Any, place: str) -> list[float]:
    """Zeros if the file leaves it out."""
    size = finite_numbers({"the height": height or 0, "the width": width or 0}, place)
    if not all(0 <= side < 2**53 and side.is_integer() for side in size):
        raise InputError(f"{place}: height and width must be whole numbers, got {size}.")
    return size
