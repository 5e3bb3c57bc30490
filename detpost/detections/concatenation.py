"""Joining results, at once or on their way into a file."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections.classes import ClassRegister
from detpost.detections.columns import Layout
from detpost.detections.joining import Agreement, joined
from detpost.detections.result import Detections
from detpost.detections.result_file import write_parts
from detpost.detections.schema import fields_of


class Join:
    """Is shown every part, and can then bring each to the arrays and types that they share."""

    def __init__(self) -> None:
        self._agreement, self._layout = Agreement(), Layout()

    @property
    def row_count(self) -> int:
        return self._layout.row_count

    @property
    def image_count(self) -> int:
        return self._layout.image_count

    @property
    def classes(self) -> ClassRegister:
        return self._agreement.classes

    def note(self, part: Detections) -> Detections:
        """Take a NumPy part into account. Returns it with its labels as in the whole."""
        part = part.replace(labels=self._agreement.labels(part))
        self._layout.note(part.arrays())
        return part

    def conform(self, parts: Iterable[Detections]) -> Iterator[Detections]:
        """What `note` returned, all with the same arrays."""
        if not self._layout.rows:
            self.note(empty_result())
        common = self._agreement.fields("poses" in self._layout.rows)
        for part in parts:
            yield Detections(**fields_of(self._layout.conform(part.arrays())), **common)

    def write(self, file: BinaryIO, parts: Iterable[Detections]) -> None:
        """The .npz file of what `note` returned."""

        def numbered_through() -> Iterator[dict[str, Array]]:
            first = 0
            for part in parts:
                yield part.arrays() | {"image_index": part.image_index + first}
                first += part.image_count

        common = next(self.conform([empty_result()])).columns()
        write_parts(file, self._layout, common, numbered_through())


def concatenate(results: Iterable[Detections]) -> Detections:
    """One result with the images of each in turn. Their ids are not compared.

    Classes are joined by name where there are names. Types widen as needed, and ids become text if
    any are. An extra that only some have is filled with NaN or "", and `image_shape` stays only if
    all have it. Tensors in give tensors out, on the first one's device.
    """
    if isinstance(results, Detections):
        raise InputError("concatenate takes a list of results, and got one result.")
    results = list(results) or [empty_result()]
    for part in results:
        if not isinstance(part, Detections):
            raise InputError(f"concatenate takes Detections, got {type(part).__name__}.")
    return joined(results)


empty_result = Detections.empty
