"""The compiled parsers and the writer, against the standard library's json, csv and repr."""

import csv
import io
import json
import random

import numpy as np
import pytest

from detpost import InputError
from detpost.backend import text as native
from detpost.formats.text import rows, shapes
from detpost.formats.text.json_table import parse_document, read_objects
from detpost.formats.text.table import read_table

VALUES = [
    *(0, -1, 7, 2**53 + 1, 2**63 - 1, 2**63, -(2**63), 10**30, 0.1, -0.0, 1e-320, 1e308, 5.0),
    *(float("inf"), None, True, "a", "7", 'é"\\\n', '}, {"a": ', "\ud83d\ude00", "["),
    *({}, {"a": [1]}),
    *([], [1, 2], [1.5, 2], [2**60, 1], [[1], [2]], [1, "a"], [1, None], [{"a": 1}, {"a": 2}]),
]  # fmt: skip
CELLS = [
    *("", "0", "-0", "7", "007", "+7", "1.50", ".5", "5.", "1e3", "1e999", "1_0", "9" * 20),
    *("-", ".", "nan", "a b", "é", 'say "a"', "a,b", "a;b", "a\nb", "0x10", "1e", "1,5"),
]  # fmt: skip


def made_records(seed, count):
    rng = random.Random(seed)
    choices = {key: rng.sample(VALUES, rng.randint(1, 4)) for key in ("a", "b", "c", 'é"', "")}
    return [
        {key: rng.choice(choices[key]) for key in rng.sample(list(choices), rng.randint(0, 5))}
        if rng.random() < 0.3
        else {key: rng.choice(values) for key, values in choices.items()}
        for _ in range(count)
    ]


def assert_holds(objects, texts):
    records = list(map(json.loads, texts))
    assert [objects.data[start:end].decode() for start, end in objects.spans] == texts
    assert objects.columns.keys() == {key for record in records for key in record}
    for key, column in objects.columns.items():
        assert list(map(repr, column)) == [repr(record.get(key, "")) for record in records]


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    monkeypatch.setattr("detpost.backend.text.get_threads", lambda: request.param)


@pytest.mark.parametrize("seed", range(40))
def test_json_in_every_layout(seed):
    style = [{}, {"separators": (",", ":")}, {"indent": 1}][seed % 3]
    texts = [json.dumps(record, **style) for record in made_records(seed, seed)]
    listed = " ,\n".join(texts)
    assert_holds(read_objects(f" [ {listed} ]\n".encode(), "list"), texts)
    assert_holds(read_objects("\n".join(texts).encode(), "lines"), texts)
    document = parse_document(
        f'{{"a": [1, {{}}], "annotations": [{listed}], "\\u00e9": 2}}'.encode()
    )
    assert_holds(document.pop("annotations"), texts)
    assert document == {"a": [1, {}], "é": 2}


@pytest.mark.parametrize("decoy", ['}, {"a": ', [{"a": 1}, {"a": 2}], 1])
def test_a_long_file_is_cut_only_between_records(threads, decoy):
    texts = [json.dumps({"a": n, "b": [n / 7] * 9, "c": decoy}) for n in range(12_000)]
    texts += map(json.dumps, made_records(1, 500))
    assert_holds(read_objects(f"[{', '.join(texts)}]".encode(), "list"), texts)
    assert_holds(read_objects("\n".join(texts).encode(), "lines"), texts)


@pytest.mark.parametrize(
    "before",
    [{}, {"a": "annotations", "b": [{}]}, {"info": {"annotations": [{"a": 1}] * 20_000}}],
    ids=["plain", "as a value", "deeper"],
)
@pytest.mark.parametrize("decoy", ["}]", [{"a": 1}], 1])
def test_a_long_data_set_is_cut_only_around_its_list(threads, before, decoy):
    records = [{"a": n, "b": [n / 7] * 9, "c": decoy if n == 9000 else 0} for n in range(12_000)]
    after = {"categories": [{"a": 1}, {"a": 2}], "z": 1}
    document = parse_document(json.dumps(before | {"annotations": records} | after).encode())
    assert_holds(document.pop("annotations"), list(map(json.dumps, records)))
    assert document == before | after
    document = parse_document(json.dumps({"annotations": [], "images": records}).encode())
    assert (len(document["annotations"].spans), document["images"]) == (0, records)


def test_many_masks_are_read_in_rounds(threads):
    rng = np.random.default_rng(0)
    cuts = np.sort(rng.integers(0, 10**6, (3000, 500)))
    runs = np.diff(cuts, prepend=0, append=10**6)
    texts = native.write_masks(runs.ravel(), np.arange(3001) * 501, np.full((3000, 2), 1000))
    masks = shapes.read_masks(shapes.segmentations(texts, is_json=False), None, str)
    np.testing.assert_array_equal(masks.runs.data, runs.ravel())
    texts[2000] = texts[2900] = "{}"
    with pytest.raises(InputError, match="2000: segmentation needs size and counts"):
        shapes.read_masks(shapes.segmentations(texts, is_json=False), None, str)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ('{"a": 1,}', "line 9001, column 9 is not valid JSON"),
        ('{"a": tru}', "line 9001, column 7 is not valid JSON"),
        ('{"a": 01}', "line 9001, column 8 is not valid JSON"),
        ('{"a": [1 2]}', "line 9001, column 10 is not valid JSON"),
        ('{"a": {"b" 2}}', "line 9001, column 12 is not valid JSON"),
        ('{"a": "\\x"}', "line 9001, column 8 is not valid JSON"),
        ('{"a": 1, "a": 2}', '(record|line) 9001: it has the field "a" twice'),
        ("7", "(record|line) 9001: a detection must be an object, got 7"),
    ],
)
@pytest.mark.parametrize("layout", ["list", "lines"])
def test_a_fault_deep_in_a_long_file_has_its_line(threads, layout, broken, message):
    texts = [json.dumps({"a": n, "b": [n / 7] * 9}) for n in range(12_000)]
    texts[9000] = broken
    text = "\n".join(texts) if layout == "lines" else "[" + ",\n".join(texts) + "]"
    with pytest.raises(InputError, match=message):
        list(read_objects(text.encode(), layout).columns["a"])


def test_lines_that_are_cut_short_anywhere():
    whole = b'{"a": 1}\n{"a": [1, {"b": "x"}], "c": 2.5}'
    for end in range(10, len(whole)):
        with pytest.raises(InputError, match="line 2"):
            read_objects(whole[:end], "lines")


def test_the_number_of_fields_is_limited(monkeypatch):
    monkeypatch.setenv("DETPOST_MAX_ARRAYS", "50")
    with pytest.raises(InputError, match="DETPOST_MAX_ARRAYS"):
        read_objects(json.dumps([{str(n): 1} for n in range(99)]).encode(), "list")


@pytest.mark.parametrize("seed", range(30))
def test_cells_are_those_of_the_csv_module(seed):
    rng = random.Random(seed)
    choices = [rng.sample(CELLS, rng.randint(1, 3)) for _ in range(4)]
    body = [["1", *(rng.choice(each) for each in choices)] for _ in range(seed + 1)]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator="\n")
    writer.writerows([list("abcde"), *body])
    table = read_table(text.getvalue(), lambda keys: {"a", "b"} <= keys, "")
    for column, cells in zip(table.columns.values(), zip(*body, strict=True), strict=True):
        assert list(column) == list(cells)
        if (numbers := column.floats()) is not None:
            assert list(map(repr, numbers.tolist())) == [repr(float(cell)) for cell in cells]


def test_numbers_are_written_with_the_fewest_digits():
    rng = np.random.default_rng(0)
    doubles = rng.integers(0, 2**63 - 2**52, 5000).view(np.float64)
    doubles = np.r_[doubles, rng.normal(0, 99, 5000).round(3), 10.0 ** np.arange(-9, 24), 0.0, -0.0]
    lines = rows.table_rows([rows.Numbers(doubles)], ",").decode().split()
    assert lines == list(map(repr, doubles.tolist()))
    singles = rng.integers(0, 2**31 - 2**23, 5000).astype(np.int32).view(np.float32)
    lines = rows.table_rows([rows.Numbers(singles)], ",").decode().split()
    assert list(map(float, lines)) == [float(str(value)) for value in singles]


def test_lists_and_gaps_are_written_as_json_has_them():
    nested = np.arange(12).reshape(2, 3, 2) / 4
    columns = {
        "a": rows.json_values(nested),
        "b": rows.json_values(np.array([np.nan, -np.inf])),
        "c": rows.json_values(np.array(["é", ""])),
    }
    assert list(map(json.loads, rows.json_lines(columns).splitlines())) == [
        {"a": nested[0].tolist(), "c": "é"},
        {"a": nested[1].tolist(), "b": -np.inf},
    ]
