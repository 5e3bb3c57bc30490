"""Lines of numbers without a header, as YOLO and DOTA files have them."""

import re
from typing import NamedTuple

from detpost.formats.numbers import NumberReader

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?|nan|[+-]?inf")


class Lines(NamedTuple):
    words: list[list[str]]
    texts: list[str]
    numbers: NumberReader


def read_lines(text: str) -> Lines:
    """Leaves out blank lines, comments, and a title or header: lines above the first data."""
    rows: list[tuple[int, list[str], str]] = []
    title = None
    for number, line in enumerate(text.split("\n"), 1):
        line = line.lstrip("\ufeff")
        split = split_words(line)
        if not split:
            continue
        is_data = sum(_NUMBER.fullmatch(word) is not None for word in split[-4:]) >= 3
        if not is_data and line.lstrip().startswith("#"):
            continue
        if is_data or rows:
            rows.append((number, split, line))
        else:
            title = title or (number, split, line)
    if title and not rows:  # More likely another kind of file: let the caller refuse the line.
        rows = [title]
    numbers = NumberReader(lambda row: f"line {rows[row][0]}")
    return Lines([row[1] for row in rows], [row[2] for row in rows], numbers)


def split_words(line: str) -> list[str]:
    words = line.split()
    if ";" in line or "|" in line or (len(words) < 5 and "," in line):
        separator = next(mark for mark in ";|," if mark in line)
        cells = [cell.strip() for cell in line.split(separator)]
        words = [cell for cell in cells if cell] if len(cells) >= 5 else words
    return [word.rstrip(",").strip('"') for word in words] if "," in line or '"' in line else words
