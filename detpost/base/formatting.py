"""Values as text for a person: in a table, or in a sentence."""

from collections.abc import Sequence
from typing import Any


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has < or > for each column; its last one serves the rest."""
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(widths), align[-1])

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - _width(cell))
        return cell + space if sides[column] == "<" else space + cell

    return "\n".join("  ".join(padded(*item) for item in enumerate(row)).rstrip() for row in cells)


def one_line(text: str) -> str:
    """With line breaks and other control characters as escapes."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _width(text: str) -> int:
    """Columns of a terminal: East Asian letters take two, and a separate accent none."""
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(1 + (east_asian_width(letter) in "WF") for letter in text if not combining(letter))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(values: Sequence[Any], most: int = 6) -> str:
    """The first few and the last."""
    shown = values if len(values) <= most else [*values[: most - 2], "...", values[-1]]
    return ", ".join(map(str, shown)) or "none"
