"""BOP results: scene_id, im_id, obj_id, score, R (row-major), t (millimetres) and time."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from detpost.backend.text import TEXT, read_words
from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError
from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.detections.geometry import quaternions_of, rotation_matrices
from detpost.formats.image_ids import group_ids
from detpost.formats.text import records
from detpost.formats.text.cells import Cells, Column
from detpost.formats.text.extras import extra_arrays
from detpost.formats.text.field_names import field_key
from detpost.formats.text.headers import find_header
from detpost.formats.text.named_cells import split_lists
from detpost.formats.text.numbers import NumberReader, float32_texts
from detpost.formats.text.table import read_table

HEADER = "scene_id,im_id,obj_id,score,R,t,time"

_NEEDED = ("scene_id", "im_id", "obj_id", "score", "r", "t")
_BARE_ROW = re.compile(r"\s*(\d+,){3}[^,]+,(\S+ ){8}[^\s,]+,")  # The toolkit needs no header.
_ID = re.compile(r"([0-9]{1,18})/([0-9]{1,18})")
_ROTATION_TOLERANCE = 0.05  # Far above the rounding of any printed matrix.
_NO_TIME = -1


def recognise(head: str) -> bool:
    return bool(find_header(head, _is_header) or _BARE_ROW.match(head))


def _is_header(keys: set[str]) -> bool:
    return keys.issuperset(_NEEDED)


def parse(text: str, name: str) -> Detections:
    bare = _BARE_ROW.match(text) is not None
    table = read_table(text, _is_header, HEADER, default_header=HEADER if bare else None)
    numbers, count = table.numbers, len(table.texts.spans)
    names = {field_key(name): name for name in table.columns}
    cells = {key: table.columns.pop(names[key]) for key in _NEEDED}
    values = np.hstack([_matrix("R", cells["r"], 9, numbers), _matrix("t", cells["t"], 3, numbers)])
    scores = numbers.floats({"score": cells["score"]})["score"]
    scenes, frames, labels = (numbers.integers(key, cells[key]) for key in _NEEDED[:3])
    ids = [f"{scene}/{frame}" for scene, frame in zip(scenes, frames, strict=True)]
    image_ids, image_index = group_ids(ids, numbers, quoted=False)

    matrices = values[:, :9].reshape(-1, 3, 3)
    with np.errstate(all="ignore"):
        quaternions = quaternions_of(matrices)
        errors = np.abs(rotation_matrices(quaternions) - matrices).max(axis=(1, 2), initial=0)
    for row in np.flatnonzero(~(errors <= _ROTATION_TOLERANCE)):
        raise numbers.input_error(row, "R is not a rotation matrix.")
    extras = {"time" if n == names.get("time") else n: c for n, c in table.columns.items()}
    detections = Detections(
        boxes=None,
        scores=astype(scores, "float32"),
        labels=labels,
        image_index=image_index,
        source_index=np.arange(count),
        image_ids=image_ids,
        poses=astype(np.hstack([quaternions, values[:, 9:] / 1000]), "float32"),
        has_rotation=True,
        row_extras=extra_arrays(extras, numbers, is_json=False) if count else {},
    )
    return records.attach(
        detections, records.Source("bop", table.header, mark=numbers.mark), table.texts
    )


def _matrix(key: str, cells: Cells, width: int, numbers: NumberReader) -> Array:
    """(N, width) from cells of numbers with spaces between them."""
    if isinstance(cells, Column) and cells.kinds == {TEXT}:
        values = read_words(" | ".join([*cells.texts(np.arange(len(cells))), ""]).encode())[1]
        if np.array_equal(np.isnan(values), np.tile(np.arange(width + 1) == width, len(cells))):
            return values.reshape(-1, width + 1)[:, :width]
    # A spreadsheet gives the score its own decimal mark, and leaves the lists as they were.
    lists = split_lists(key, cells, width, numbers)
    return np.column_stack(list(NumberReader(numbers.where).floats(lists).values()))


def check(detections: Detections) -> None:
    if detections.poses is None:
        raise InputError(
            "BOP holds poses, but this result has none. They come from `detpost poses`."
        )
    if not detections.has_rotation:
        raise InputError(
            "these poses have no estimated rotation, and BOP's tools would score the identity as "
            "one. Supply the array quaternions, or give --identity-rotations to write it anyway."
        )
    for image_id in set(records.row_ids(detections)):
        if not _ID.fullmatch(image_id):
            raise InputError(
                f"BOP needs image ids of the form SCENE/FRAME, such as 48/1; got {image_id!r}. "
                "Store such image_ids in the input."
            )


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    file.write(encode_text(HEADER + "\n"))
    for part in filter(len, records.in_runs(parts)):
        with np.errstate(all="ignore"):
            matrices = rotation_matrices(part.poses[:, :4].astype(np.float64)).reshape(-1, 9)
        rows = zip(
            (",".join(str(int(n)) for n in name.split("/")) for name in records.row_ids(part)),
            part.labels.tolist(),
            float32_texts(part.scores).tolist(),
            _spaced(matrices),
            _spaced(part.poses[:, 4:].astype(np.float64) * 1000),
            _times(part),
            strict=True,
        )
        file.write(encode_text("".join(",".join(map(str, row)) + "\n" for row in rows)))


def _spaced(matrix: Array) -> list[str]:
    return [" ".join(f"{value:.9g}" for value in row) for row in matrix.tolist()]


def _times(detections: Detections) -> list[float]:
    times = detections.row_extras.get("time")
    if times is None and "time" in detections.image_extras:
        times = detections.image_extras["time"][detections.image_index]
    if times is None or times.ndim != 1 or times.dtype.kind not in "iuf":
        return [_NO_TIME] * len(detections)
    return [time if time == time else _NO_TIME for time in times.tolist()]
