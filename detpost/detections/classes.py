"""Comparing the class names of a model with those of a data set."""

import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What counts in a class name: `Small vehicle` is `small-vehicle`."""
    return re.sub(r"[-_\s]+", "", name).casefold()
