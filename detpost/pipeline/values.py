"""Values as people type them. Text gets its type from the option that it is given to.

So `none` is a word for `activation` and null for a threshold, `"0.5"` and `0,5` are numbers where
a number is wanted, and `007` stays text where text is.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

from detpost.base.errors import ConfigError
from detpost.base.options import Choice, Either, Kind, ListOf, MapOf, Number, Option, Text

_NULLS = ("", "~", "null", "none")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WHOLE = r"[-+]?[0-9]+(_[0-9]+)*"
_DECIMAL = r"[-+]?(([0-9]+([.,][0-9]+|\.)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf)"


class Written(str):
    """One value or key as it was written, and where: "rpn.yaml, line 3" or "--set nms.eta"."""

    origin: str
    quoted: bool
    span: tuple[int, int] | None

    def __new__(
        cls, text: str, origin: str = "", quoted: bool = False, span: tuple[int, int] | None = None
    ) -> Written:
        self = super().__new__(cls, text)
        self.origin, self.quoted, self.span = origin, quoted, span
        return self


def config_error(place: object, problem: str) -> ConfigError:
    """An error that begins with the origin of `place`, if it has one."""
    origin = getattr(place, "origin", "")
    return ConfigError(f"{origin}: {problem}" if origin else problem)


def plain_key(key: Any) -> str:
    """Keys and stage names may be written in any letter case, and with - for _."""
    return str(key).strip().lower().replace("-", "_")


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Written) and value.strip().lower() in _NULLS)


def split_by_comma(first: Any, second: Any) -> bool:
    """Whether YAML made these two values out of one number with a decimal comma."""
    spans = getattr(first, "span", None), getattr(second, "span", None)
    if spans[0] is None or spans[1] is None or spans[0][1] + 1 != spans[1][0]:
        return False
    return re.fullmatch(_DECIMAL, f"{first},{second}".lower()) is not None


def option_value(value: Any, declared: Option) -> Any:
    """The plain Python value that `value` means for this option. The option still checks it."""
    if isinstance(value, Written) and is_null(value):
        word = value.lower() == "none" and _accepts(declared.kind, str(value))
        if not word and (declared.nullable or not value.quoted):
            return None
    return _read(value, declared.kind)


def _read(value: Any, kind: Kind | None) -> Any:
    if isinstance(kind, Either):
        return _read_either(value, kind)
    if isinstance(value, Written) and isinstance(kind, ListOf):
        separator = ";" if ";" in value else ","
        value = [Written(part.strip(), value.origin) for part in value.split(separator)]
    if isinstance(value, list):
        item = kind.item if isinstance(kind, ListOf) else None
        items = [_read(each, item) for each in value]
        if isinstance(kind, ListOf) and isinstance(item, Number):
            _refuse_decimal_commas(value, _accepts(kind, items))
        return items
    if isinstance(value, dict):
        key, item = (kind.key, kind.item) if isinstance(kind, MapOf) else (None, None)
        pairs = {_read(name, key): _read(each, item) for name, each in value.items()}
        if len(pairs) < len(value):
            raise config_error(
                next(iter(value)), "two keys of this mapping mean the same. Keep one."
            )
        return pairs
    if not isinstance(value, Written):
        return value
    return str(value) if isinstance(kind, Text | Choice) else _literal(value, kind)


def _read_either(value: Any, kind: Either) -> Any:
    if getattr(value, "quoted", False) and _accepts(kind, str(value)):
        return str(value)
    # One value is a list or free text only if it is nothing else.
    for each in sorted(kind.kinds, key=lambda each: isinstance(each, ListOf | Text)):
        reading = _read(value, each)
        if _accepts(each, reading):
            return reading
    return _read(value, None)


def _literal(value: Written, kind: Kind | None) -> Any:
    word = value.strip().lower().replace(".inf", "inf")
    if word in _TRUTHS:
        return _TRUTHS[word]
    if is_null(value) and not value.quoted:
        return None
    if re.fullmatch(_WHOLE, word) and len(word) < 100:
        return int(word)
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", word):
        thousands, decimal = word.replace(",", ""), word.replace(",", ".")
        raise config_error(
            value, f"the comma in {value} is ambiguous. Write {thousands} or {decimal}."
        )
    if not re.fullmatch(_DECIMAL, word):
        return str(value)
    number = float(word.replace(",", "."))
    # 1e3 is a count, but a count of "1.000" may have been meant as a thousand.
    whole = "e" in word and number.is_integer() and not isinstance(kind, Number)
    return int(number) if whole else number


def _refuse_decimal_commas(items: list[Any], valid: bool) -> None:
    """[10,13, 16,30] is four numbers, but [0,5, 1,5] may be two."""
    split = [pair for pair in pairwise(items) if split_by_comma(*pair)]
    if 0 < len(split) < len(items) - 1:
        for first, second in split:
            if not valid or first.lstrip("+-") == "0":
                raise config_error(
                    first,
                    f"in a list, {first},{second} may be one number with a decimal comma, or two. "
                    f"Write {first}.{second}, or put a space after the comma.",
                )


def _accepts(kind: Kind, value: Any) -> bool:
    try:
        kind.convert(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True
