"""Lengths are metres. Files hold millimetres as often, and the mix-up is plain from the sizes."""

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}


def metres_per_unit(
    lengths: Array,
    unit: str | None,
    usual: str,
    plausible: tuple[float, float],
    what: str,
    flag: str,
) -> float:
    """The factor of `unit` if it is given, else of `usual` if that makes `lengths` plausible."""
    if unit is not None:
        if unit not in UNITS:
            raise ConfigError(f"{flag} must be one of {', '.join(UNITS)}; got {unit!r}.")
        return UNITS[unit]
    typical = float(np.median(lengths)) * UNITS[usual] if len(lengths) else plausible[0]
    if not plausible[0] <= typical <= plausible[1]:
        raise InputError(
            f"read as {usual}, {what} {typical:.3g} m. Pass {flag} {'m' if usual == 'mm' else 'mm'}"
            f", or {flag} {usual} if that is right."
        )
    return UNITS[usual]
