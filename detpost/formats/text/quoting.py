"""The text of a table's cell: its quotes, and the apostrophe that keeps it from being a formula."""

import re
from collections.abc import Iterable

from detpost.base.errors import InputError
from detpost.formats.text.numbers import shown

FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?(?:\s+[-+\d.,eE]+)*\s*$|inf$))")
_QUOTED = r'"[^"]*(?:""[^"]*)*"'


def without_formulas(row: str, separator: str) -> str:
    pairs = ((text, unquoted(text)) for text in split_row(row, separator))
    return separator.join(
        quoted("'" + cell, separator) if FORMULA.match(cell) else text for text, cell in pairs
    )


def split_row(text: str, separator: str) -> list[str]:
    """The cells of the first row, as they are written."""
    pattern = re.compile(f" *(?:{_QUOTED})?[^{re.escape(separator)}\\n]*")
    cells, at = [], 0
    while match := pattern.match(text, at):
        cells.append(match[0])
        at = match.end() + 1
        if text[at - 1 : at] != separator:
            break
    return cells


def unquoted(text: str) -> str:
    text = text.lstrip(" ")
    match = re.match(_QUOTED, text) if text[:1] == '"' else None
    return match[0][1:-1].replace('""', '"') + text[match.end() :] if match else text


def _cell(text: str) -> str:
    text = unquoted(text)
    return _unescape(text) if text[:1] == "'" else text.strip()


def cell_values(texts: list[str]) -> list[str]:
    return list(map(_cell, texts))


def escape(text: str) -> str:
    """Text for a cell that no spreadsheet runs as a formula, and that reads back unchanged."""
    if "\0" in text:
        raise InputError(f"CSV cannot hold the zero byte in {shown(text)}. Write jsonl or npz.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # As reading would.
    return "'" + text if _needs_apostrophe(text) else text


def _unescape(cell: str) -> str:
    return cell[1:] if _needs_apostrophe(cell[1:]) else cell


def _needs_apostrophe(text: str) -> bool:
    """Whether a spreadsheet would run the text, or a reader would trim it."""
    bare = text.lstrip("'")
    return bare.startswith(("=", "+", "-", "@", "\ufeff")) or bare != bare.strip()


def quoted(cell: str, separator: str) -> str:
    needs_quotes = separator in cell or '"' in cell or "\n" in cell
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    return "".join(",".join(quoted(str(cell), ",") for cell in row) + "\n" for row in rows)
