"""A result as a DataFrame with a row for each detection."""

from typing import Any

import numpy as np

from detpost.base.arrays import Array, real_numpy
from detpost.base.errors import InputError, warn
from detpost.base.formatting import listing
from detpost.base.libraries import library
from detpost.detections.classes import name_table, number_names
from detpost.detections.columns import NEVER_RAGGED
from detpost.detections.fields import BOX_COLUMNS, POSE_COLUMNS, RECORD, as_keypoints
from detpost.detections.geometry import to_corners
from detpost.detections.images import distinct
from detpost.detections.ragged import Ragged
from detpost.detections.schema import FORMAT_VERSION, as_int64
from detpost.detections.table import DetectionTable, Table

_SHAPE_COLUMNS = ("image_height", "image_width")
_OWN = {
    *("image_id", "score", "label", "class_name", "source_index", "keypoints", "mask", "space"),
    *(name for names in (*BOX_COLUMNS.values(), POSE_COLUMNS, _SHAPE_COLUMNS) for name in names),
}


def to_pandas(detections: DetectionTable) -> Any:
    pandas, detections = library("pandas", "to_pandas"), detections.numpy()
    images = {"image_id": detections.image_ids}
    if detections.image_shape is not None:
        images |= zip(_SHAPE_COLUMNS, detections.image_shape.T, strict=True)
    images |= {f"image.{name}": array for name, array in detections.image_extras.items()}
    of_images = {name: array[detections.image_index] for name, array in images.items()}

    columns = {"image_id": of_images["image_id"], "score": detections.scores}
    columns["label"] = detections.labels
    if detections.class_names is not None:
        columns["class_name"] = np.array(detections.label_names(), object)
    if detections.boxes is not None:
        columns |= zip(BOX_COLUMNS[detections.box_format], detections.boxes.T, strict=True)
    if detections.poses is not None:
        columns |= zip(POSE_COLUMNS, detections.poses.T, strict=True)
    columns |= {"keypoints": detections.keypoints, "mask": detections.masks}
    columns["source_index"] = detections.source_index
    if detections.space != "unknown":
        columns["space"] = pandas.Categorical.from_codes(0 * detections.labels, [detections.space])
    for name, array in detections.row_extras.items():
        if name != RECORD:
            mistakable = name in _OWN or name.startswith(("row.", "image."))
            columns[f"row.{name}" if mistakable else name] = array
    columns |= of_images
    frame = pandas.DataFrame({n: _cells(a) for n, a in columns.items() if a is not None})
    # What no row can tell: the images without detections, and the names of unused classes.
    names = detections.class_names
    frame.attrs["detpost"] = {
        "images": {name: array.tolist() for name, array in images.items() if _is_plain(array)},
        "class_names": None if names is None else names.tolist(),
        "numbered": detections.numbered,
        "has_rotation": bool(detections.has_rotation),
    }
    return frame


def from_pandas(kind: type[Table], frame: Any) -> Table:
    if not hasattr(frame, "iloc") or frame.ndim != 2 or not frame.columns.is_unique:
        raise InputError("from_pandas takes a DataFrame whose columns have distinct names.")
    noted, left = frame.attrs.get("detpost", {}), {str(name): frame[name] for name in frame}

    def take(*names: str) -> Array:
        if not left.keys() >= set(names):
            return None
        arrays = [_array(left.pop(name)) for name in names]
        return arrays[0] if len(names) == 1 else np.column_stack(arrays)

    lacking = [name for name in ("image_id", "score", "label") if name not in left]
    arrays = {"scores": take("score"), "source_index": take("source_index")}
    box_format = next((f for f, names in BOX_COLUMNS.items() if left.keys() >= {*names}), None)
    if box_format is not None:
        boxes = real_numpy(take(*BOX_COLUMNS[box_format]))
        arrays["boxes"] = to_corners(boxes if boxes.dtype.kind == "f" else 1.0 * boxes, box_format)
        arrays["box_format"] = np.array("xyxy" if "wh" in box_format else box_format)
    arrays["poses"] = take(*POSE_COLUMNS)
    if box_format is None and arrays["poses"] is None:
        raise InputError(
            "the DataFrame needs the columns x1, y1, x2, y2, or x, y, w, h, or cx, cy, w, h; "
            f"it has {listing(list(frame.columns))}. Rename them."
        )
    if (keypoints := take("keypoints")) is not None:
        arrays["keypoints"] = as_keypoints("keypoints", keypoints)
    if "mask" in left:
        arrays["masks"] = Ragged.from_rows(left.pop("mask"), np.uint32)
    if (spaces := take("space")) is not None and len(spaces):
        arrays["space"] = np.unique(spaces)
    arrays |= _classes(take("label"), take("class_name"), noted)

    per_image = {name: take(name) for name in list(left) if name.startswith("image.")}
    if left.keys() >= {*_SHAPE_COLUMNS}:
        per_image |= {name: take(name) for name in _SHAPE_COLUMNS}
    if "image_id" in left and left["image_id"].isna().any():
        raise InputError("image_id is missing in some rows.")
    if (ids := take("image_id")) is not None:
        arrays |= _images(ids, per_image, noted.get("images", {}))
    elif len(frame):
        arrays |= _images(np.zeros(len(frame), np.int64), per_image, {})

    lacking = [name for name in lacking if name != "label" or "class_name" not in frame]
    if lacking and (unknown := [name for name in left if not name.startswith("row.")]):
        warn(
            f"the DataFrame has no column {' or '.join(lacking)}, and {listing(unknown)} "
            "became extras. If one of those holds it, rename that one."
        )
    arrays |= {f"row.{name.removeprefix('row.')}": take(name) for name in list(left)}
    arrays |= {"has_rotation": noted.get("has_rotation", True), "format_version": FORMAT_VERSION}
    return kind.from_arrays({n: a for n, a in arrays.items() if a is not None}).ranked()


def _classes(labels: Array, names: Array, noted: dict[str, Any]) -> dict[str, Array]:
    if labels is not None and labels.dtype.kind == "U" and names is None:
        labels, names = None, labels
    if names is None:
        return {"labels": labels}
    names, numbered = list(map(str, names.tolist())), noted.get("numbered", True)
    if labels is None:
        (labels, table), numbered = number_names(names), False
    elif labels.dtype.kind in "iuf":
        labels = as_int64(labels, "labels")
        pairs = set(zip(labels.tolist(), names, strict=True))
        unused = dict(enumerate(noted.get("class_names") or ())).items()
        used = {label for label, _ in pairs}
        table = name_table([*sorted(pairs), *(pair for pair in unused if pair[0] not in used)])
        if table is None and len(pairs) > len(used):
            raise InputError(
                "one label has several values of class_name. To go by the names, drop the column "
                "label."
            )
        if table is None and any(names):
            warn("the class names are an extra, since a label is negative or too large for one.")
            return {"labels": labels, "row.class_name": np.array(names, str)}
    else:
        table = None
    return {"labels": labels, "class_names": table, "numbered": numbered}


def _images(ids: Array, columns: dict[str, Array], noted: dict[str, list[Any]]) -> dict[str, Array]:
    """The noted images if they include those of all rows, and else the latter."""
    ids = np.asarray(ids, str) if isinstance(ids, Ragged) else ids
    firsts, numbers = distinct(ids)
    known = {image_id: row for row, image_id in enumerate(noted.get("image_id", ()))}
    rows = np.array([known.get(image_id, -1) for image_id in ids[firsts].tolist()], np.int64)
    arrays = {name: array[firsts] for name, array in ({"image_id": ids} | columns).items()}
    if known and (rows >= 0).all() and noted.keys() >= arrays.keys():
        for name, own in arrays.items():
            values = list(noted[name])
            for row, value in zip(rows.tolist(), own.tolist(), strict=True):
                values[row] = value
            keeps_type = name != "image_id" and len(own) and own.dtype.kind in "biuf"
            arrays[name] = np.array(values, own.dtype if keeps_type else None)
        numbers = rows[numbers]
    if _SHAPE_COLUMNS[0] in arrays:
        arrays["image_shape"] = np.column_stack([arrays.pop(name) for name in _SHAPE_COLUMNS])
    return {"image_ids": arrays.pop("image_id"), "image_index": numbers} | arrays


def _is_plain(array: Array) -> bool:
    """Whether it may go into `attrs`, which pandas copies often and saves as JSON."""
    return array.dtype.kind in "biufU" and array.size <= 16 * len(array)


def _cells(array: Array) -> Array:
    if isinstance(array, Ragged):
        return np.asarray(array)
    return array if array.ndim == 1 else np.fromiter(array, object, len(array))


def _array(column: Any) -> Array:
    """Numbers, text, or the arrays in the cells as one."""
    if (array := column.to_numpy()).dtype.kind != "O":
        return array
    cells, gaps = array.tolist(), column.isna().tolist()
    types = {type(cell) for cell, gap in zip(cells, gaps, strict=True) if not gap}
    if types and all(issubclass(each, str) for each in types):
        texts = ["" if gap else cell for cell, gap in zip(cells, gaps, strict=True)]
        is_long = max(map(len, texts)) > NEVER_RAGGED
        return Ragged.from_texts(texts) if is_long else np.array(texts, str)
    cells = [np.nan if gap else cell for cell, gap in zip(cells, gaps, strict=True)]
    try:
        uneven = types <= {list, np.ndarray} and len(set(map(len, cells))) > 1
        array = np.concatenate(cells) if uneven else np.array(cells)
    except (ValueError, TypeError):
        pass
    else:
        if array.dtype.kind in "biuf":
            return Ragged.from_lengths(array, list(map(len, cells))) if uneven else array
    raise InputError(
        f"the column {column.name!r} holds neither numbers, text nor arrays of numbers. Drop it."
    )
