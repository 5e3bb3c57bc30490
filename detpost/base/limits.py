"""Limits on what an input may ask for. An environment variable raises each."""

import os
import re
from functools import cache
from typing import NamedTuple

from detpost.base.errors import ConfigError, DetpostError, InputError

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@cache
def _amount(text: str) -> int | None:
    match = re.fullmatch(r"(\d{1,30}) *([KMGT]?)I?B?", text.strip().upper())
    return None if match is None else int(match[1]) * _UNITS[match[2]]


class Limit(NamedTuple):
    variable: str
    default: str
    """A whole number, which may end in K, M, G or T (powers of 1024)."""
    meaning: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable) or self.default
        if (value := _amount(text)) is None:
            raise ConfigError(
                f"{self.variable} must be a whole number such as {self.default}, got {text!r}."
            )
        return value

    def check(self, amount: int, what: str, error: type[DetpostError] = InputError) -> None:
        """Refuse an amount over the limit. `what` has a {} for it: "it nests {} levels deep"."""
        limit = self.value
        if amount > limit:
            raise error(
                f"{what.replace('{}', f'{amount:,}')}, over the limit of {limit:,}. "
                f"If that is intended, raise the environment variable {self.variable}."
            )


INFLATION_ALLOWANCE = 256 * 2**20
"""Bytes that a file may inflate to at any ratio: the vertex map of an empty scene is all zeros."""

ARRAY_BYTES = Limit("DETPOST_MAX_ARRAY_BYTES", "64G", "Bytes of all the arrays of one input")
INFLATION = Limit(
    "DETPOST_MAX_INFLATION",
    "500",
    f"Ratio of inflated to stored size, for a file that inflates past {INFLATION_ALLOWANCE >> 20}M",
)
ARRAY_COUNT = Limit("DETPOST_MAX_ARRAYS", "10000", "Arrays, fields or columns of one input")
TEXT_BYTES = Limit("DETPOST_MAX_TEXT_BYTES", "4G", "Bytes of one JSON, CSV or text file")
NESTING = Limit("DETPOST_MAX_NESTING", "64", "Depth of lists and mappings in JSON and YAML")
YAML_NODES = Limit(
    "DETPOST_MAX_YAML_NODES", "1000000", "Values in a config, with its aliases expanded"
)
CONFIG_BYTES = Limit("DETPOST_MAX_CONFIG_BYTES", "1M", "Bytes of one config")
PAIRS = Limit(
    "DETPOST_MAX_PAIRS",
    "16M",
    "Pairs of a detection and a nearby true object in one image, past 1,000 for each detection",
)
SYMMETRIES = Limit("DETPOST_MAX_SYMMETRIES", "100000", "Symmetric poses of one BOP object")

LIMITS = (
    ARRAY_BYTES,
    INFLATION,
    ARRAY_COUNT,
    TEXT_BYTES,
    NESTING,
    YAML_NODES,
    CONFIG_BYTES,
    PAIRS,
    SYMMETRIES,
)


def check_inflation(size: int, stored_size: int) -> None:
    """Refuse an input of `stored_size` bytes that is about to take `size` bytes of memory."""
    ARRAY_BYTES.check(size, "it claims {} bytes of arrays")
    if size > INFLATION_ALLOWANCE:
        what = f"it would inflate to {size:,} bytes, {{}} times its size"
        INFLATION.check(size // max(stored_size, 1), what)


def most_inflated(stored_size: int) -> int:
    """Past this many bytes, `check_inflation` refuses an input of `stored_size` bytes."""
    return max(INFLATION_ALLOWANCE, (INFLATION.value + 1) * stored_size)
