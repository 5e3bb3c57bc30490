"""From a model's classes to a data set's ids."""

from typing import Any

import numpy as np

from detpost.backend.steps import DROP, REFUSE, LabelRule, Steps
from detpost.base.arrays import Array, like, namespace, to_numpy
from detpost.base.options import Choice, Either, Integer, ListOf, MapOf, Text, option, suggest
from detpost.detections import Detections
from detpost.detections.classes import name_key, warn_of_made_up_labels
from detpost.ops.stage import Arrays, Step

COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
"""The 80 of COCO's category ids that have labels."""

_MOST_NAMED = 1 << 16  # class_names is indexed by label, so larger ids go without names.


class Relabel(Step):
    """Map the model's classes to the ids of a data set.

    Rows keep their order, and class names move to their new labels. With `mapping: names`, a
    class takes the id of the ground truth's category of the same name, compared without regard
    to letter case, spaces, hyphens and underscores. `--images` supplies those categories from a
    COCO file.
    """

    name = "relabel"
    inputs = {
        "category_ids": "(C,) the id of each class, for `mapping: category_ids`",
        "truth_ids": "(K,) the ground truth's category ids, for `mapping: names`",
        "truth_names": "(K,) their names",
    }

    mapping: Any = option(
        None,
        Either(
            Choice("coco80_to_91", "coco91_to_80", "category_ids", "names"),
            ListOf(Integer()),
            MapOf(Integer(), Integer()),
        ),
        "The new id of each class: a list indexed by label, a mapping, or the name of a rule.",
    )
    offset: int | None = option(None, Integer(), "Add this to every label, instead of a mapping.")
    class_names: tuple[str, ...] | None = option(
        None, ListOf(Text()), "The model's class names, indexed by label. Else the input's."
    )
    unmapped: str = option(
        "error", Choice("error", "drop", "keep"), "What becomes of a label that has no new id."
    )

    def check(self) -> None:
        if self.mapping is not None and self.offset is not None:
            raise self.config_error("offset", "set either mapping or offset, not both.")
        if self.mapping is None and self.offset is None and self.class_names is None:
            raise self.config_error(
                "mapping", f"mapping is required: {self.options['mapping'].kind}."
            )

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if not len(detections) and detections.class_names is None and self.mapping == "names":
            return detections  # An empty text file names no classes.
        table, names = self._mapping(detections.class_names, arrays)
        if self.mapping != "names" or self.class_names is not None:
            warn_of_made_up_labels(self.name, detections)
        elif self.unmapped != "keep":
            detections = detections.replace(numbered=True)
        if table is None:
            labels = detections.labels + (self.offset or 0)
            return detections.replace(labels=labels, class_names=self._new_names(names, table))
        old, new = (like(column, detections.labels) for column in np.array(sorted(table.items())).T)
        xp = namespace(detections.labels)
        place = xp.searchsorted(old, detections.labels).clip(0, len(table) - 1)
        mapped = old[place] == detections.labels
        if self.unmapped == "error" and not mapped.all():
            raise self._no_id(int(detections.labels[~mapped][0]), table, names, arrays)
        labels = xp.where(mapped, new[place], detections.labels)
        detections = detections.replace(labels=labels, class_names=self._new_names(names, table))
        return detections.take(mapped) if self.unmapped == "drop" else detections

    def fold(self, steps: Steps, arrays: Arrays) -> bool:
        table, names = self._mapping(steps.class_names, arrays)
        if table is None:
            steps.map_labels({}, LabelRule(self.offset or 0))
        elif self.unmapped == "drop" and steps.cap is not None:
            return False
        else:
            others = {"error": REFUSE, "drop": DROP, "keep": LabelRule()}[self.unmapped]
            steps.map_labels({old: LabelRule(new - old) for old, new in table.items()}, others)
        steps.class_names = self._new_names(names, table)
        return True

    def _mapping(self, names: Array, arrays: Arrays) -> tuple[dict[int, int] | None, Array]:
        """The new id of each label, or None for an offset; and the model's class names."""
        names = names if self.class_names is None else np.array(self.class_names, str)
        table = None if self.mapping is None else self._table(names, arrays)
        if table == {}:
            raise self.input_error("the mapping gives no class an id.")
        return table, names

    def _new_names(self, names: Array, table: dict[int, int] | None) -> Array:
        labels = range(0 if names is None else len(names))
        if table is None:
            table = {label: label + (self.offset or 0) for label in labels}
        elif self.unmapped == "keep":
            taken = set(table.values())
            table = {label: label for label in labels if label not in taken} | table
        return _moved(names, table)

    def _table(self, names: Array, arrays: Arrays) -> dict[int, int]:
        match self.mapping:
            case "coco80_to_91":
                return dict(enumerate(COCO_IDS))
            case "coco91_to_80":
                return {category: label for label, category in enumerate(COCO_IDS)}
            case "category_ids":
                return dict(enumerate(self._ids(arrays, "category_ids")))
            case "names":
                return self._table_by_name(names, arrays)
            case dict():
                return self.mapping
        return dict(enumerate(self.mapping))

    def _table_by_name(self, names: Array, arrays: Arrays) -> dict[int, int]:
        if names is None:
            raise self.input_error(
                "the model's class names are not known. Set the option class_names."
            )
        if "truth_names" not in arrays:
            raise self.input_error(
                "the ground truth's categories are not known. Pass its COCO file as --images, or "
                "give the arrays truth_ids and truth_names."
            )
        ids = self._ids(arrays, "truth_ids")
        words = [name_key(str(name)) for name in np.ravel(arrays["truth_names"])]
        if len(ids) != len(words):
            raise self.input_error(f"there are {len(ids)} truth_ids and {len(words)} truth_names.")
        by_word, table = dict(zip(words, ids, strict=True)), {}
        for label, word in enumerate(map(name_key, names.tolist())):
            if word in by_word:
                if len(by_word) < len(words) and words.count(word) > 1:
                    raise self.input_error(
                        f"the ground truth has several categories '{names[label]}'."
                    )
                table[label] = by_word[word]
        return table

    def _ids(self, arrays: Arrays, name: str) -> list[int]:
        ids = to_numpy(self.need(arrays, name))
        if ids.ndim != 1 or ids.dtype.kind not in "iu":
            raise self.input_error(
                f"{name} must be (C,) whole numbers; got {ids.shape} {ids.dtype}."
            )
        return [*ids.astype(np.int64).tolist()]

    def _no_id(self, label: int, table: dict[int, int], names: Array, arrays: Arrays) -> Exception:
        if self.mapping == "names" and 0 <= label < len(names):
            hint = suggest(names[label], map(str, arrays["truth_names"]))
            problem = f"the ground truth has no category '{names[label]}'. {hint}"
        else:
            covered = f"{len(table)} labels from {min(table)} to {max(table)}"
            problem = f"label {label} is not in the mapping, which covers {covered}."
        return self.input_error(f"{problem} Set unmapped to drop or keep if that is expected.")


def _moved(names: Array, table: dict[int, int]) -> Array:
    """Names at their new labels. Where classes are merged, the first keeps its name."""
    if names is None:
        return None
    pairs = sorted((old, new) for old, new in table.items() if 0 <= old < len(names) and new >= 0)
    size = 1 + max((new for _, new in pairs), default=_MOST_NAMED)
    if size > _MOST_NAMED:
        return None
    moved = np.zeros(size, names.dtype)
    for old, new in reversed(pairs):
        moved[new] = names[old]
    return moved


def relabel(detections: Detections, **options: Any) -> Detections:
    """The `relabel` stage: the same rows, with a data set's ids as labels."""
    return Relabel(**options).apply_to(detections)
