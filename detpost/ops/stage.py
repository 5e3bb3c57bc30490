"""What a pipeline needs to know of a stage. An instance is the stage with its options set."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from detpost.backend.steps import Steps
from detpost.base.arrays import Array, as_array
from detpost.base.errors import InputError
from detpost.base.options import Options
from detpost.detections import Detections

Arrays: TypeAlias = Mapping[str, Any]
Given = TypeVar("Given", bound=Any)
"""An array, or in `describe` its layout."""

FACTOR_SUFFIXES = ("_scale", "_zero_point")
"""Of the names of the arrays that go with a quantised one."""
ORIGINS = "__origins__"
"""Among the arrays of a stage that gathers: the folder, pattern or list that each input is of."""


def lists_rows(arrays: Arrays) -> bool:
    """Whether an input is one list of the rows of all its images, which source indices count."""
    return "image_index" in arrays and "source_index" not in arrays


class Stage(Options):
    """The first line of a stage's docstring is its summary in the help and the reference."""

    inputs: ClassVar[Mapping[str, str]] = {}
    """The arrays that it reads, each with its shape and meaning."""
    required: ClassVar[tuple[str, ...]] = ()
    """Those of `inputs` that it cannot run without."""
    pyramid: ClassVar[tuple[str, ...]] = ()
    """Those of `inputs` that may also come for each level, as NAME_0, NAME_1 and so on."""

    @classmethod
    def reads(cls, name: str) -> bool:
        base, _, level = name.rpartition("_")
        return (
            name in cls.inputs or (base in cls.pyramid and level.isdecimal()) or name in cls.pyramid
        )

    def need(self, arrays: Mapping[str, Given], name: str) -> Given:
        array = arrays.get(name)
        if array is None:
            present = ", ".join(key for key in arrays if arrays[key] is not None) or "none"
            raise self.input_error(
                f"there is no array '{name}' (found: {present}). "
                f"If it has another name, map it in the config: inputs: {{{name}: NAME}}. "
                "`detpost inspect` tells which stage a file is for."
            )
        return as_array(array)  # type: ignore[return-value]

    def file_contents(self) -> object:
        """What it takes from files that its options name. --resume compares the `repr`."""
        return None

    def input_error(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    def wrong_shape(self, name: str, array: Any, expected: str, hint: str = "") -> InputError:
        problem = f"{name} must have shape {expected}, got {tuple(np.shape(array))}."
        return self.input_error(f"{problem} {hint}".rstrip())


class Head(Stage):
    """A stage that turns a network's raw arrays into detections."""

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        """Images are numbered from 0; the pipeline adds ids and extras."""
        raise NotImplementedError

    def detect_padded(self, arrays: Arrays, device: str | None = None) -> tuple[Array, ...]:
        """A result of fixed shape, made without waiting for the GPU."""
        raise self.config_error("", "this stage has no padded form.")

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        """The inputs that belong to images, each with whether it has its leading batch axis.

        Inputs that are left out are common to all images. This is what joining files into a
        batch, or splitting one, must know. Empty if the input cannot be joined or split.
        """
        return {}

    def row_shape(self, arrays: Arrays) -> tuple[int, ...] | None:
        """(N,) or (B, N): how an array begins if `source_index` picks its rows."""
        return None

    def input_warnings(self, arrays: Arrays) -> list[str]:
        """Warnings about these NumPy arrays, each a sentence naming the option to set.

        This reads every value, so the command line asks for it and the Python calls do not.
        """
        return []


class Step(Stage):
    """A stage that turns detections into detections."""

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        """`arrays` is the input that `detections` came from, for the stage's own `inputs`."""
        raise NotImplementedError

    def apply_to(
        self, detections: object, arrays: Arrays | None = None, device: str | None = None
    ) -> Detections:
        """The body of the stage's public function."""
        if not isinstance(detections, Detections):
            kind = type(detections).__name__
            raise self.input_error(f"it takes Detections, such as suppress returns; got {kind}.")
        return self.apply(detections, arrays or {}, device)

    def before(self, later: Sequence[Stage]) -> "Step":
        """This step as it runs in a pipeline, where these follow it."""
        return self

    def fold(self, steps: Steps, arrays: Arrays) -> bool:
        """Join the head's plan, with the result of `apply`; or change nothing, and say so.

        The arrays are layouts.
        """
        return False


class Gather(Stage):
    """A stage that needs the results of all inputs at once. Their image ids may repeat."""

    def combine(
        self, results: Sequence[Detections], arrays: Arrays, device: str | None = None
    ) -> Detections:
        """Its `inputs` are among `arrays`, which are common to all, or else are image extras."""
        raise NotImplementedError
