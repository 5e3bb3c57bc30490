"""YAML text as lists, dicts and `Written` values that know their line. Builds no objects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from detpost.base import limits
from detpost.base.errors import ConfigError
from detpost.pipeline.values import Written, config_error, split_by_comma

_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "seq", "map")


def parse_yaml(text: str, source: str, *, lines: bool = True) -> Any:
    """The one document in `text`, or None. Origins are `source` and, if asked for, the line."""
    import yaml

    builder = _Builder(yaml.parse(text, yaml.BaseLoader), source, lines)
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        begun = error.context_mark and error.context and error.context_mark.line + 1
        context = f" ({error.context}, from line {begun})" if begun and lines else ""
        problem = f"this is not valid YAML: {error.problem}{context}."
        hint = " Indent with spaces." if "\\t" in str(error.problem) else ""
        hint += " It holds no-break spaces; replace them with plain ones." * ("\xa0" in text)
        raise config_error(builder.place(error.problem_mark), problem + hint) from None
    except yaml.YAMLError:
        raise ConfigError(f"{source}: this is not YAML; it holds control characters.") from None
    except RecursionError:
        raise ConfigError(f"{source}: it is nested more deeply than Python can read.") from None


def parse_value(text: str, origin: str) -> Any:
    """The value of a flag: one word or number, or a YAML [list], {mapping} or quoted string."""
    if not text.strip():  # As from a shell variable that is not set.
        raise ConfigError(f"{origin}: the value is empty. To switch an option off, write null.")
    if text.lstrip().startswith(("[", "{", '"', "'")):
        return parse_yaml(text, origin, lines=False)
    return Written(text.strip(), origin)


class _Builder:
    def __init__(self, events: Iterator[Any], source: str, lines: bool) -> None:
        self.events, self.source, self.lines = events, source, lines
        self.values = 0  # An alias counts as all that it stands for.
        self.anchors: dict[str, tuple[Any, int, int]] = {}

    def place(self, mark: Any, text: str = "", **details: Any) -> Written:
        origin = f"{self.source}, line {mark.line + 1}" if self.lines and mark else self.source
        return Written(text, origin, **details)

    def document(self) -> Any:
        tree, seen = None, False
        for event in self.events:
            if _kind(event) == "DocumentStart":
                if seen:
                    problem = "a second YAML document begins here. A config is one document."
                    raise config_error(self.place(event.start_mark), problem)
                tree, seen = self.node(next(self.events), 1)[0], True
        return tree

    def node(self, event: Any, depth: int) -> tuple[Any, int]:
        """The value that begins with this event, and how many levels it has."""
        place, before = self.place(event.start_mark), self.values
        if _kind(event) == "Alias":
            if event.anchor not in self.anchors:
                raise config_error(place, f"*{event.anchor} refers to no finished &{event.anchor}.")
            value, size, height = self.anchors[event.anchor]
            self.count(place, size, depth + height - 1)
            return value, height
        self.count(place, 1, depth)
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag and tag not in _PLAIN_TAGS:
            raise config_error(place, f"a config holds plain values only. Remove the tag '{tag}'.")
        if _kind(event) == "Scalar":
            quoted = bool(event.style) or tag == "str"
            span = None if quoted else (event.start_mark.index, event.end_mark.index)
            value, height = Written(event.value, place.origin, quoted, span), 1
        else:
            children = []
            while not _kind(child := next(self.events)).endswith("End"):
                children.append(self.node(child, depth + 1))
            value = [item for item, _ in children]
            height = 1 + max((levels for _, levels in children), default=0)
            if _kind(event) == "MappingStart":
                value = _mapping(value, place)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before, height)
        return value, height

    def count(self, place: Written, size: int, depth: int) -> None:
        self.values += size
        limits.NESTING.check(depth, f"{place.origin}: it nests {{}} levels deep", ConfigError)
        what = f"{place.origin}: with its aliases written out, it has at least {{}} values"
        limits.YAML_NODES.check(self.values, what, ConfigError)


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")


def _mapping(flat: list[Any], place: Written) -> dict[Written, Any]:
    own: dict[Written, Any] = {}
    merged: dict[Written, Any] = {}
    for key, value in zip(flat[::2], flat[1::2], strict=True):
        if not isinstance(key, Written):
            raise config_error(place, "a key must be a word or a number, not a list or mapping.")
        last = next(reversed(own), None)
        if last is not None and value == "" and split_by_comma(own[last], key):
            # YAML reads {eta: 0,9} as the two keys eta and 9.
            own[last] = Written(f"{own[last]},{key}", key.origin)
        elif key == "<<":
            for parent in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise config_error(key, "<< must be given a mapping, or a list of them.")
                merged.update(parent)
        elif key in own:
            first = next(other for other in own if other == key)
            raise config_error(key, f"duplicate key '{key}' (first at {first.origin}). Keep one.")
        else:
            own[key] = value
    return {**{key: value for key, value in merged.items() if key not in own}, **own}
