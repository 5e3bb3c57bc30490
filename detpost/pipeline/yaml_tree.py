"""YAML text as lists, dicts and `Written` values that know their line. Builds no objects."""

from __future__ import annotations

from itertools import chain
from typing import Any

from detpost.base import limits
from detpost.base.errors import ConfigError
from detpost.pipeline.values import Written, config_error, split_by_comma

_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "seq", "map")


def parse_yaml(text: str, source: str, *, lines: bool = True) -> Any:
    """The one document in `text`, or None. Origins are `source` and, if asked for, the line."""
    import yaml

    class Loader(yaml.BaseLoader):
        DEFAULT_SCALAR_TAG = ""  # type: ignore[misc]  # so that `!!str 5` differs from `5`

    tree = _Tree(source, lines)
    try:
        root = yaml.compose(text, Loader)
        return None if root is None else tree.build(root, 1)[0]
    except yaml.MarkedYAMLError as error:
        begun = error.context_mark and error.context and error.context_mark.line + 1
        context = f" ({error.context}, from line {begun})" if begun and lines else ""
        problem = f"this is not valid YAML: {error.problem}{context}."
        hint = " Indent with spaces." if "\\t" in str(error.problem) else ""
        hint += " It holds no-break spaces; replace them with plain ones." * ("\xa0" in text)
        raise config_error(tree.place(error.problem_mark), problem + hint) from None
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


class _Tree:
    """Turns PyYAML's nodes into values. An alias is its anchor's node, and is built once."""

    def __init__(self, source: str, lines: bool) -> None:
        self.source, self.lines = source, lines
        self.built: dict[Any, tuple[Any, int, int] | None] = {}

    def place(self, mark: Any) -> Written:
        origin = f"{self.source}, line {mark.line + 1}" if self.lines and mark else self.source
        return Written("", origin)

    def build(self, node: Any, depth: int) -> tuple[Any, int, int]:
        """The node's value, and its values and levels with all aliases written out."""
        place = self.place(node.start_mark)
        if node not in self.built:
            self.built[node] = None
            self.built[node] = self.convert(node, place, depth)
        if (built := self.built[node]) is None:
            raise config_error(place, "an alias stands inside the value that it refers to.")
        _, size, height = built
        what = f"{place.origin}: it nests {{}} levels deep"
        limits.NESTING.check(depth + height - 1, what, ConfigError)
        what = f"{place.origin}: with its aliases written out, it has at least {{}} values"
        limits.YAML_NODES.check(size, what, ConfigError)
        return built

    def convert(self, node: Any, place: Written, depth: int) -> tuple[Any, int, int]:
        tag = node.tag.removeprefix("tag:yaml.org,2002:")
        if tag and tag not in _PLAIN_TAGS:
            raise config_error(place, f"a config holds plain values only. Remove the tag '{tag}'.")
        if node.id == "scalar":
            quoted = bool(node.style) or tag == "str"
            span = None if quoted else (node.start_mark.index, node.end_mark.index)
            return Written(node.value, place.origin, quoted, span), 1, 1
        nodes = chain.from_iterable(node.value) if node.id == "mapping" else node.value
        children = [self.build(child, depth + 1) for child in nodes]
        items = [item for item, _, _ in children]
        return (
            _mapping(items, place) if node.id == "mapping" else items,
            1 + sum(size for _, size, _ in children),
            1 + max((height for _, _, height in children), default=0),
        )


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
