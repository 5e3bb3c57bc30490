"""--columns, and columns that are not understood."""

import pickle

import pytest

from detpost import ConfigError, InputError
from detpost.formats.text.columns import Columns, InputFormat


@pytest.mark.parametrize(
    ("text", "titles", "names"),
    [
        ("class, Conf,_,CX,Track", [""] * 5, ["label", "score", "", "cx", "Track"]),
        ("image=Photo,score=3", ["photo", "conf", "p"], ["image_id", "row.conf", "score"]),
        ("x1=y1,y1=x1,_=note", ["x1", "y1", "note"], ["y1", "x1", ""]),
    ],
)
def test_names(text, titles, names):
    assert Columns.parse(text).names(titles) == names


@pytest.mark.parametrize("text", ["", "_,_", "score=p,x1", "score=", "conf,score", "x1=a,x2=a"])
def test_wrong_usage(text):
    with pytest.raises(ConfigError, match="--columns"):
        Columns.parse(text)


@pytest.mark.parametrize(
    ("text", "message"), [("x1,y1,x2", "2 columns, but --columns names 3"), ("score=p", "are a, b")]
)
def test_columns_that_the_file_lacks(text, message):
    with pytest.raises(InputError, match=message):
        Columns.parse(text).names(["a", "b"])


def test_the_columns_reach_workers_and_tell_runs_apart():
    first, second = (InputFormat.of(None, Columns.parse(text)) for text in ("score=p", "score=q"))
    assert pickle.loads(pickle.dumps(first)).columns == first.columns
    assert ascii(first) != ascii(second)
