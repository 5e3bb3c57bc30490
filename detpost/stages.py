"""What a stage of your own is written with. examples/detpost_zones is a whole package."""

from detpost.base.options import (
    REQUIRED,
    Choice,
    Either,
    Flag,
    Integer,
    ListOf,
    MapOf,
    Number,
    Text,
    option,
)
from detpost.ops.stage import Arrays, Gather, Head, Step

__all__ = [
    "REQUIRED",
    "Arrays",
    "Choice",
    "Either",
    "Flag",
    "Gather",
    "Head",
    "Integer",
    "ListOf",
    "MapOf",
    "Number",
    "Step",
    "Text",
    "option",
]
