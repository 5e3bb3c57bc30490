"""Which class is which. Every command matches names and labels with the code of this module.

- A reader of classes that have only names calls `number_names`, and sets `numbered=False`.
- A reader of labels with names beside them calls `name_table`.
- `ClassMatcher` finds names among the classes of a data set, and moves a result there.
- `ClassRegister` gives a name one label throughout many results; see `in_common_classes`.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from unicodedata import normalize

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array, like, to_numpy
from detpost.base.errors import InputError, warn
from detpost.base.formatting import listing
from detpost.detections.columns import text_array
from detpost.detections.table import DetectionTable, Table

MOST_NAMED = 2**20
"""`class_names` is indexed by label, so larger labels go without names."""

_SEPARATORS = re.compile(r"[-_\s]+")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What counts in a class name: `Small vehicle` is `small-vehicle`."""
    return _SEPARATORS.sub("", normalize("NFC", name)).casefold() or name


def _class_key(name: str) -> str:
    """A lone letter keeps its case, since detectors of characters have both A and a."""
    return name if len(name) == 1 else name_key(name)


def number_names(names: Sequence[str]) -> tuple[Array, Array]:
    """Made-up labels for these names, and their `class_names`. Spellings of a name share one."""
    spellings: dict[str, str] = {}
    keys = {name: _class_key(name) for name in dict.fromkeys(names)}
    for name, key in keys.items():
        spellings.setdefault(key, normalize("NFC", name))
    ordered = sorted(spellings, key=spellings.__getitem__)
    places = {key: label for label, key in enumerate(ordered)}
    labels = np.array([places[keys[name]] for name in names], np.int64)
    return labels, text_array([spellings[key] for key in ordered])


def name_table(pairs: Iterable[tuple[int, str]]) -> Array:
    """`class_names` from pairs of a label and its name, in any spelling.

    None if a label has two different names, or is too large to have one.
    """
    table: dict[int, str] = {}
    for label, name in pairs:
        if name and name_key(table.setdefault(label, normalize("NFC", name))) != name_key(name):
            return None
    if not table or not 0 <= min(table) <= max(table) < MOST_NAMED:
        return None
    return text_array([table.get(label, "") for label in range(max(table) + 1)])


def classes_of(detections: DetectionTable) -> dict[int, str]:
    """Each label that has a name, with that name."""
    names = [] if detections.class_names is None else detections.class_names.tolist()
    return {label: name for label, name in enumerate(names) if name}


def labels_named(class_names: Sequence[str], wanted: str) -> list[int]:
    """The labels of the classes of this name: in just this spelling, or else in any."""
    exact = [label for label, name in enumerate(class_names) if name == wanted]
    key = _class_key(wanted)
    return exact or [label for label, name in enumerate(class_names) if _class_key(name) == key]


def warn_of_made_up_labels(stage: str, detections: DetectionTable) -> None:
    """For a stage that is about to go by number."""
    if not detections.numbered and len(detections):
        warn(
            f"{stage} goes by labels that were made up, since the input only names its classes, "
            "and they differ from file to file. Use the names, or pass --classes or --images."
        )


def used_labels(labels: Array) -> Array:
    """The distinct labels of a NumPy array, in ascending order."""
    if len(labels) and 0 <= labels.min() <= labels.max() < MOST_NAMED:
        return np.flatnonzero(np.bincount(labels))
    return np.unique(labels)


def relabelled(labels: Array, old: Array, new: Sequence[int]) -> Array:
    """`labels` with each of `old`, which are their `used_labels`, replaced by that of `new`."""
    values = np.array(new, np.int64)
    if np.array_equal(old, values):
        return labels
    if old[0] < 0 or old[-1] >= MOST_NAMED:
        return values[np.searchsorted(old, labels)]
    table = np.zeros(old[-1] + 1, np.int64)
    table[old] = values
    return table.take(labels)


class ClassMatcher:
    """Finds names among the classes of a data set. `occupied` are the labels that have objects."""

    def __init__(self, classes: Mapping[int, str], occupied: Collection[int] = ()) -> None:
        self.classes, self._occupied = classes, set(occupied)
        self._namesakes: dict[str, list[int]] = {}
        for label, name in classes.items():
            self._namesakes.setdefault(_class_key(name), []).append(label)

    def find(self, name: str, label: int | None = None) -> int | None:
        """The label of the class of this name, or None. Several are an InputError.

        A category without objects gives way to its namesake with objects. Among the rest, the
        result's own `label` decides, and then the exact spelling.
        """
        found = self._namesakes.get(_class_key(name), []) if name else []
        for fits in (
            lambda n: n in self._occupied,
            lambda n: n == label,
            lambda n: self.classes[n] == name,
        ):
            if len(found) > 1:
                found = list(filter(fits, found)) or found
        if len(found) > 1 and (not self._occupied or found[0] in self._occupied):
            raise InputError(
                f"the data set has several categories {name!r}, with the ids {listing(found)}. "
                "Give each a name of its own, or map the labels with a relabel stage."
            )
        return found[0] if found else None

    @cached_property
    def _names(self) -> Array:
        return name_table(self.classes.items())

    def apply(self, detections: Table) -> Table:
        """A result with names, in the labels and names of the data set.

        A class that the data set lacks gets a label after its last, and then `numbered` is false.
        """
        own = classes_of(detections)
        used = used_labels(labels := to_numpy(detections.labels))
        if unnamed := [label for label in used.tolist() if label not in own]:
            raise InputError(f"label {unnamed[0]} has no name, so it cannot be matched by name.")
        found = [self.find(own[n], n if detections.numbered else None) for n in used.tolist()]
        strangers = [own[n] for n, label in zip(used.tolist(), found, strict=True) if label is None]
        added = dict(enumerate(strangers, max(self.classes, default=-1) + 1))
        spare = iter(added)
        new = [next(spare) if label is None else label for label in found]
        names = name_table({**self.classes, **added}.items()) if added else self._names
        if added and names is None:
            raise InputError(f"the data set has no class {strangers[0]!r}.")
        return detections.replace(
            labels=like(relabelled(labels, used, new), detections.labels),
            class_names=names,
            numbered=not added,
        )


class ClassRegister:
    """The classes of the results seen so far. A name keeps the label that it was first given."""

    def __init__(self) -> None:
        self.numbered = True
        """False once any label is made up."""
        self._names: list[str] = []
        self._labels: dict[str, int] = {}
        self._array: Array = None
        """`_names` with room to grow, so that a part costs no more than its own names."""
        self._last: tuple[Array, bool, Array] = None, True, None
        self._bare_numbers = False

    def names(self, *, tight: bool = True) -> Array:
        """The `class_names` so far, or None. Unless `tight`, the type may be wider than needed."""
        if self._array is None:
            return None
        return text_array(self._names) if tight else self._array[: len(self._names)]

    def add(self, part: DetectionTable) -> Array:
        """The labels of this part, as they are numbered among all."""
        names, mixed = part.class_names, self._bare_numbers and not self.numbered
        table = None
        if names is None:
            self._bare_numbers |= len(part) > 0
        else:
            last, numbered, table = self._last
            same = last is names or (last is not None and np.array_equal(last, names))
            if not same or numbered != part.numbered:
                table = self._table(names.tolist(), part.numbered)
                self._last = names, part.numbered, table
        if self._bare_numbers and not self.numbered and not mixed:
            warn(
                "some results have only class names and others only numbers, so their classes "
                "cannot be matched. Number the names first, with --classes or --images."
            )
        if table is None or not len(part):
            return part.labels
        labels = to_numpy(part.labels)
        if labels.min() < 0 or labels.max() >= len(table) or (moved := table[labels]).min() < 0:
            raise InputError(
                "results whose class_names differ are joined by name, but some labels have none. "
                "Give them the same labels with the relabel stage."
            )
        return like(moved, part.labels)

    def _table(self, names: list[str], numbered: bool) -> Array:
        """The label among all for each of a part's own; None if they are the same."""
        known, first = self._names, not self._names
        table, new = [-1] * len(names), []
        for label, name in enumerate(names):
            if name:
                key = _class_key(name)
                stays = label < len(known) and _class_key(known[label]) == key
                table[label] = label if stays else self._labels.get(key, -1)
                if table[label] < 0:
                    new.append(label)
        for label in new:
            if first or (numbered and (label >= len(known) or not known[label])):
                table[label] = label
        self._grow(len(names) if first or numbered else 0, max(map(len, names), default=1))
        for label in new:
            self.numbered &= numbered and table[label] == label
            if table[label] < 0:
                table[label] = len(known)
                self._grow(len(known) + 1, 1)
            known[table[label]] = self._array[table[label]] = names[label]
            self._labels.setdefault(_class_key(names[label]), table[label])
        same = all(now == label or not names[label] for label, now in enumerate(table))
        return None if same else np.array(table, np.int64)

    def _grow(self, count: int, width: int) -> None:
        self._names += [""] * (count - len(self._names))
        old = np.zeros(0, "U1") if self._array is None else self._array
        if self._array is None or count > len(old) or 4 * width > old.itemsize:
            length = len(old) if count <= len(old) else 2 * count
            width = old.itemsize // 4 if 4 * width <= old.itemsize else 2 * width
            limits.check_inflation(length * width, length + width)
            self._array = np.zeros(length, f"U{width}")
            self._array[: len(old)] = old


def in_common_classes(results: Iterable[Table]) -> list[Table]:
    """The results with one label for each name, and with the same `class_names`."""
    register = ClassRegister()
    moved = [detections.replace(labels=register.add(detections)) for detections in results]
    names = register.names()
    return [each.replace(class_names=names, numbered=register.numbered) for each in moved]
