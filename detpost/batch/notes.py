"""Warnings about one input among many."""

import warnings

from detpost.errors import DetpostWarning


class InputWarning(DetpostWarning):
    """The input's name is kept beside the message, so that repeats can be recognised."""

    source: str | None = None


def warn(message: str, source: str | None = None) -> None:
    warning = InputWarning(message)
    warning.source = source
    warnings.warn(warning, stacklevel=2)
