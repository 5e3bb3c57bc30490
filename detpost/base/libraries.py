"""Libraries that detpost does not need, and uses when it is asked to."""

from importlib import import_module
from typing import Any


def library(name: str, user: str) -> Any:
    """The module; or an ImportError that says which call, `user`, needs it."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"{user} needs {name}: pip install {name}", name=name) from None
