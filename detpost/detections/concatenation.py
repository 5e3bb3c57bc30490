"""The rules by which results are joined, whether in memory or on their way into a file."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from detpost.base import arrays as backend
from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.detections.result import IMAGE_ARRAYS, ROW_ARRAYS, Detections
from detpost.detections.schema import RECORD

_MISSING = {"f": np.nan, "c": np.nan, "U": "", "S": b"", "O": "", "M": "NaT", "m": "NaT"}


class Column:
    """One array of the joined result."""

    def __init__(self, dtype: np.dtype[Any], tail: tuple[int, ...]) -> None:
        self.dtype = dtype
        """Little-endian; text is as wide as its longest value."""
        self.tail = tail
        """The shape after the first axis."""
        self.length = 0
        """Rows so far, of the parts that have this array."""
        self.longest = 1
        """The length of the longest text, where that is held in Python strings."""
        self.ragged = False

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<U{self.longest}") if self.dtype.kind == "O" else self.dtype


class Join:
    """Is shown every part, and can then bring each to the arrays and types that they share.

    A part without rows has no say in the row arrays: an empty text file knows no box format.
    """

    def __init__(self) -> None:
        self.row_count = self.image_count = 0
        self.space = "unknown"
        self.has_rotation = True
        self.class_names: list[str] | None = None
        self._rows: dict[str, Column] = {}
        self._images: dict[str, Column] = {}

    def note(self, part: Detections) -> Detections:
        """Take a NumPy part into account. Returns it with its rows numbered as in the whole."""
        if part.space != "unknown":
            if self.space not in ("unknown", part.space):
                raise InputError(
                    f"results in {self.space} space and in {part.space} space cannot be joined. "
                    "Bring both to image space with the rescale stage."
                )
            self.space = part.space
        if len(part) and not self.row_count:
            self._rows.clear()
        if len(part) or not self._rows:
            self._check_geometry(part)
            self.has_rotation = part.has_rotation and (self.has_rotation or not self.row_count)
            _widen(self._rows, row_arrays(part))
        if part.image_count and not self.image_count:
            self._images.clear()
        if part.image_count or not self._images:
            _widen(self._images, image_arrays(part))
        part = part.replace(
            labels=self._labels(part), image_index=part.image_index + self.image_count
        )
        self.row_count += len(part)
        self.image_count += part.image_count
        return part

    def columns(self) -> tuple[dict[str, Column], dict[str, Column]]:
        """The row arrays and the image arrays of the whole, once every part has been noted."""
        if not self._rows:
            self.note(empty_result())
        return _settle(self._rows, self.row_count), _settle(self._images, self.image_count)

    def names(self) -> Array:
        """The class names so far, or None."""
        return None if self.class_names is None else np.array(self.class_names, str)

    def conform(self, parts: Iterable[Detections]) -> Iterator[Detections]:
        """What `note` returned, all with the same arrays; `image_index` counts through them."""
        rows, images = self.columns()
        names = self.names()
        for part in parts:
            per_row = _conform(row_arrays(part), rows, len(part))
            per_image = _conform(image_arrays(part), images, part.image_count)
            yield Detections(
                **{name: per_row.pop(name, None) for name in ROW_ARRAYS},
                **{name: per_image.pop(name, None) for name in IMAGE_ARRAYS},
                space=self.space,
                class_names=names,
                has_rotation=self.has_rotation and "poses" in rows,
                row_extras={name.removeprefix("row."): a for name, a in per_row.items()},
                image_extras={name.removeprefix("image."): a for name, a in per_image.items()},
            )

    def _check_geometry(self, part: Detections) -> None:
        for name in ("boxes", "poses") if self._rows else ():
            array, column = getattr(part, name), self._rows.get(name)
            before = f"{column.tail[0]} columns" if column else "none"
            now = "none" if array is None else f"{array.shape[1]} columns"
            if before != now:
                raise InputError(
                    f"results whose {name} differ in kind cannot be joined: {before}, then {now}."
                )

    def _labels(self, part: Detections) -> Array:
        """Labels stand while the parts' class names agree. Otherwise they are matched by name."""
        if part.class_names is None:
            return part.labels
        names, known = part.class_names.tolist(), self.class_names or []
        self.class_names = known
        if names == known:
            return part.labels
        if all(a == b or not (a and b) for a, b in zip(names, known, strict=False)):
            known += [""] * (len(names) - len(known))
            known[: len(names)] = [a or b for a, b in zip(names, known, strict=False)]
            return part.labels
        if not all(part.label_names()):
            raise InputError(
                "results whose class_names differ are joined by name, but some labels have none. "
                "Give them the same labels with the relabel stage."
            )
        known += [name for name in dict.fromkeys(names) if name and name not in known]
        labels = {name: label for label, name in reversed(list(enumerate(known)))}
        return np.array([labels.get(name, -1) for name in names], np.int64)[part.labels]


def concatenate(results: Iterable[Detections]) -> Detections:
    """One result with the images of each in turn. Their ids are not compared.

    Types widen as needed, and ids become text if any are. An extra that only some have is filled
    with NaN or "", and `image_shape` stays only if all have it. Tensors in give tensors out.
    """
    results = list(results) or [empty_result()]
    if len(results) == 1:
        return results[0]
    join = Join()
    parts = list(join.conform([join.note(part.numpy()) for part in results]))

    def joined(arrays: list[Array]) -> Array:
        if arrays[0] is None:
            return None
        whole = np.concatenate(arrays)
        return backend.like(whole, results[0].scores) if whole.dtype.kind in "biuf" else whole

    first = parts[0]
    fields = (*ROW_ARRAYS, "image_shape")
    return first.replace(
        **{name: joined([getattr(part, name) for part in parts]) for name in fields},
        image_ids=np.concatenate([part.image_ids for part in parts]),
        row_extras={n: joined([p.row_extras[n] for p in parts]) for n in first.row_extras},
        image_extras={n: joined([p.image_extras[n] for p in parts]) for n in first.image_extras},
    )


def empty_result() -> Detections:
    none = np.empty(0, np.int64)
    return Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32), none, none, none, none)


def row_arrays(detections: Detections) -> dict[str, Array]:
    return _named(detections, ROW_ARRAYS, "row.", detections.row_extras)


def image_arrays(detections: Detections) -> dict[str, Array]:
    return _named(detections, IMAGE_ARRAYS, "image.", detections.image_extras)


def _named(
    detections: Detections, fields: tuple[str, ...], prefix: str, extras: dict[str, Array]
) -> dict[str, Array]:
    arrays = {name: getattr(detections, name) for name in fields}
    arrays |= {prefix + name: array for name, array in extras.items()}
    return {name: np.asarray(array) for name, array in arrays.items() if array is not None}


def _widen(columns: dict[str, Column], arrays: dict[str, Array]) -> None:
    for name, array in arrays.items():
        dtype = array.dtype
        if name == "image_ids" and dtype.kind in "iu":
            dtype = np.dtype(np.int64)
        if name not in columns:
            columns[name] = Column(_tight(array, dtype), array.shape[1:])
        column = columns[name]
        if dtype != column.dtype:
            try:
                column.dtype = np.promote_types(column.dtype, _tight(array, dtype)).newbyteorder(
                    "<"
                )
            except TypeError:
                column.ragged = True
        if column.dtype.kind == "O" and name != f"row.{RECORD}":
            column.longest = max([column.longest, *(len(str(text)) for text in array.flat)])
        elif column.dtype.kind == "U":
            column.longest = column.dtype.itemsize // 4
        column.ragged |= column.tail != array.shape[1:]
        column.length += len(array)


def _tight(array: Array, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "US":
        dtype = np.dtype(f"{dtype.kind}{np.char.str_len(array).max(initial=1)}")
    return dtype.newbyteorder("<")


def _settle(columns: dict[str, Column], length: int) -> dict[str, Column]:
    for name, column in list(columns.items()):
        if column.ragged:
            message = f"{name} is left out of the result: its shape or type differs between inputs."
            warn(message)
        if column.ragged or (name == "image_shape" and column.length < length):
            del columns[name]
        elif column.length < length and column.dtype.kind in "biu":
            column.dtype = np.dtype("<f8")
    return columns


def _conform(arrays: dict[str, Array], columns: dict[str, Column], length: int) -> dict[str, Array]:
    conformed = {}
    for name, column in columns.items():
        if length and name in arrays:
            conformed[name] = arrays[name].astype(column.dtype, copy=False)
        else:
            filler = _MISSING.get(column.dtype.kind, 0)
            conformed[name] = np.full((length, *column.tail), filler, column.dtype)
    return conformed
