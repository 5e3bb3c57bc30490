"""Tables for a terminal."""

from detpost.base.formatting import table


def test_columns_line_up_in_any_script():
    rows = [["image", "n"], ["東京", "1"], ["e\u0301", "22"], ["a\n\x1b", "3"]]
    assert table(rows, "<>").split("\n") == [
        "image     n",
        "東京      1",
        "e\u0301        22",
        "a\\n\\x1b   3",
    ]
