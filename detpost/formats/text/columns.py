"""`--columns`: the user's own account of what the columns of a table or text file hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from detpost.base.errors import ConfigError, InputError
from detpost.base.formatting import listing
from detpost.formats.text.cells import Cells
from detpost.formats.text.field_names import field_key, own_name

_EXAMPLES = "as in --columns class,score,cx,cy,w,h or --columns image=image_path,score=p"
_SKIPPED = ("", "_", "-")


class Columns(NamedTuple):
    """Either a name for every column in turn, or new names for some of them.

    The names are detpost's own, whichever alias was typed: image_id, label, class_name, score,
    and those of a box, such as cx or x1. Any other name is that of an extra.
    """

    order: tuple[str, ...] = ()
    """A name for each column; "" for one that is to be skipped."""
    sources: tuple[tuple[str, str], ...] = ()
    """Pairs of a name and the column that it stands for: its title, or its number from 1."""
    angle: str | None = None
    """The unit of a column `angle`, if the caller gave one."""

    @staticmethod
    def parse(text: str) -> "Columns":
        entries = [[word.strip() for word in entry.split("=", 1)] for entry in text.split(",")]
        names = ["" if entry[0] in _SKIPPED else own_name(entry[0]) for entry in entries]
        paired = any(len(entry) == 2 for entry in entries)
        if not any(names) or (paired and not all(len(e) == 2 and e[1] for e in entries)):
            raise ConfigError(f"--columns takes names or pairs, {_EXAMPLES}; got {text!r}.")
        sources = [entry[1] for entry in entries if paired]
        for words in (names, sources):
            if twice := [word for word in words if word and words.count(word) > 1]:
                raise ConfigError(f"--columns has {twice[0]} twice.")
        if paired:
            return Columns(sources=tuple(zip(names, sources, strict=True)))
        return Columns(order=tuple(names))

    def names(self, titles: Sequence[str]) -> list[str]:
        """What each column is called, or "" to skip it. Without a header, the titles are "".

        A column whose name goes to another becomes the extra row.TITLE.
        """
        if self.order:
            if len(self.order) != len(titles):
                raise InputError(
                    f"it has {len(titles)} columns, but --columns names {len(self.order)}. "
                    "Name each of them, with _ for one to skip."
                )
            return list(self.order)
        given = {name for name, _ in self.sources if name}
        names = [f"row.{title}" if own_name(title) in given else title for title in titles]
        for name, source in self.sources:
            names[_position(source, titles)] = name
        return names

    def renamed(self, columns: Mapping[str, Cells]) -> dict[str, Cells]:
        pairs = zip(self.names(list(columns)), columns.values(), strict=True)
        return {name: cells for name, cells in pairs if name}


def _position(source: str, titles: Sequence[str]) -> int:
    keys = list(map(field_key, titles))
    if source in titles:
        return titles.index(source)
    if field_key(source) in keys:
        return keys.index(field_key(source))
    if source.isdecimal() and len(source) < 9 and 1 <= int(source) <= len(titles):
        return int(source) - 1
    found = f"are {listing(titles, 12)}" if any(titles) else f"have the numbers 1 to {len(titles)}"
    raise InputError(f"--columns asks for the column {source!r}, but its columns {found}.")


class InputFormat(str):
    """The name of a format, or "" if it is to be recognised, together with `--columns`.

    It serves wherever the name does, so it reaches every reader, on a cluster's workers too.
    """

    columns: Columns | None = None

    @staticmethod
    def of(name: str | None, columns: Columns | None) -> str | None:
        if columns is None:
            return name
        format = InputFormat(name or "")
        format.columns = columns
        return format

    def __repr__(self) -> str:
        """With the columns, since `--resume` tells runs apart by this."""
        return repr((str(self), self.columns))
