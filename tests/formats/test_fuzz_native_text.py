"""The compiled readers never crash on damaged text, and accept only what they read rightly."""

import csv
import io
import json
import random

import numpy as np
import pytest
from damage import damaged

from detpost import InputError
from detpost.backend import text as native
from detpost.formats.text import shapes
from detpost.formats.text.json_table import Objects, parse_document, read_objects
from detpost.formats.text.records import Excerpts

RECORDS = [
    '{"image_id": 1, "bbox": [1.5, -2, 3e2, 4], "score": 0.25, "name": "a\\"\\u00e9"}',
    '{"image_id":"x","s":{"size":[2,3],"counts":"06"},"k":[[1,2],[]],"n":null,"t":true}',
    '{"score": -Infinity, "big": 123456789012345678901, "bbox": [], "": ""}',
]
MASKS = [
    *("[[2, 3, 40.5, 8, 11, 30], [-9, -9, 60, 20, 1e3, 70, 3, 3]]", "[1, 1, 1, 30, 2, 30]"),
    '{"size": [37, 52], "counts": "Z3d0a0N2O0\\\\OPf1"}',
    '{"counts": [0, 900, 0, 24, 1000], "size": [37, 52]}',
]


def try_json(rng):
    layout = rng.choice(["list", "lines", "annotations"])
    count = 4000 if rng.random() < 0.004 else rng.randint(1, 3)  # Enough to be read in pieces.
    records = [record.encode() for record in rng.choices(RECORDS, k=count)]
    start, end = {"list": (b"[", b"]"), "lines": (b"", b"\n")}.get(
        layout, (b'{"images": [{"id": 1}], "annotations": [', b'], "info": {}}')
    )
    at = rng.randrange(count)
    records[at] = damaged(records[at], rng) if count > 3 and at % 2 else records[at]
    if count > 3 and rng.random() < 0.5:
        start, end = (damaged(part, rng) if part else part for part in (start, end))
    data = start + (b"\n" if layout == "lines" else b", ").join(records) + end
    data = data if count > 3 else damaged(data, rng)
    native.read_json(data, layout, 8, 20)  # Also with bytes that are no UTF-8.
    data = data.decode(errors="ignore").encode()
    objects = parse_document(data) if layout == "annotations" else read_objects(data, layout)
    objects = objects.get("annotations") if isinstance(objects, dict) else objects
    if not isinstance(objects, Objects):
        return
    columns = [list(column) for column in objects.columns.values()]
    records = [json.loads(data[start:end]) for start, end in objects.spans]
    if layout != "lines":
        whole = json.loads(data)
        assert repr(records) == repr(whole if layout == "list" else whole["annotations"])
    for record, *cells in zip(records, *columns, strict=True):
        assert sorted(repr(c) for c in cells if c != "") == sorted(
            repr(value) for value in record.values() if value != ""
        )


def try_csv(rng):
    data = damaged(b'a.jpg,1,0.50,"x, ""y""",-3\n"b\nc", 007,1e3,,.5\n\n#,,\n', rng)
    table = native.read_csv(data, 0, ",", 4)
    if table.problem:
        raise InputError(table.problem)
    if b"\0" in data or b"\r" in data:
        return
    for row, (start, end) in enumerate(table.records.tolist()):
        (cells,) = csv.reader(io.StringIO(data[start:end].decode("latin-1")), skipinitialspace=True)
        for column, cell in zip(table.columns, cells, strict=False):
            if column.kinds[row] == native.INTEGER:
                assert column.values[row] == int(cell)
            elif column.kinds[row] == native.DECIMAL:
                assert column.values.view(np.float64)[row] == float(cell)
            elif column.kinds[row] == native.MISSING:
                assert not cell.strip()
    for column in table.columns:
        native.number_cells(data, column)


def try_words(rng):
    data = damaged(b"0 0.5 .25 1e-3 -7\n\nP1\t+2 nan 1,5 \n", rng)
    spans, numbers = native.read_words(data)
    for (start, end), number in zip(spans.tolist(), numbers.tolist(), strict=True):
        assert start < end and (number != number or number == float(data[start:end]))
    if np.isnan(numbers).sum() > 4:
        raise InputError("words")


def try_masks(rng):
    data = rng.choice(MASKS).encode()
    if rng.random() < 0.2:
        reach = rng.choice([3, 60, 1e4, 1e8])
        corners = [round(rng.uniform(-reach, reach), rng.randint(0, 2)) for _ in range(8)]
        data = json.dumps([corners]).encode()
    else:
        data = damaged(data, rng)
    size = np.array([rng.choice([(37, 52), (37, 52), (0, 0), (1, 1), (2**22, 2**10 - 1)])])
    masks = shapes.read_masks(Excerpts(data, np.array([[0, len(data)]])), size, str)
    runs = masks.runs[0].astype(np.int64)
    assert not len(runs) or runs.sum() == masks.sizes.prod()
    assert masks.areas[0] == runs[1::2].sum()
    (text,) = native.write_masks(masks.runs.data, masks.runs.offsets, masks.sizes)
    again = shapes.read_masks(shapes.segmentations([text], is_json=False), None, str)
    assert again.runs[0].tolist() == runs.tolist()


@pytest.mark.parametrize("try_one", [try_json, try_csv, try_words, try_masks])
def test_damaged_text(try_one, seeds):
    outcomes = set()
    for seed in seeds(2000):
        try:
            try_one(random.Random(seed))
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
