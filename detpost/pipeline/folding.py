"""Making a pipeline's steps part of its head's plan, so that they cost next to nothing."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from detpost.backend.engine import Engine
from detpost.backend.plan import Form
from detpost.backend.steps import Steps
from detpost.base.arrays import Array, astype, dtype_name
from detpost.base.errors import DetpostError
from detpost.detections import Detections
from detpost.ops.stage import Arrays, Head, Step
from detpost.pipeline.extras import stated_names, stated_space

_PADDED = "padded=True takes a head followed by filter, rescale and relabel"


class Folded(NamedTuple):
    """The steps that are part of a plan, and what they make of a result besides its rows."""

    steps: int
    space: str
    class_names: Array

    def settle(self, detections: Detections) -> None:
        names = self.class_names
        detections.space = self.space
        detections.class_names = None if names is None else names.copy()


class Tail:
    """The steps that follow a head."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps

    @property
    def key(self) -> Hashable:
        return tuple([step.key for step in self.steps])

    def fold(self, head: Head, engine: Engine, arrays: Arrays, form: Form) -> Folded | None:
        """A padded result needs every step folded. Otherwise the rest run on the result."""
        count, steps = 0, None
        try:
            steps = _begin(head, engine, arrays)
            while count < len(self.steps) and self.steps[count].fold(steps, arrays):
                count += 1
        except DetpostError:  # It is raised again in its turn.
            if form == "padded":
                raise
        if form == "padded" and count < len(self.steps):
            raise self.steps[count].config_error(
                "", f"{_PADDED}, and cannot include this stage as it is set, on these arrays."
            )
        if steps is None or not count:
            return None
        if form == "padded" and (label := steps.refused_label()) is not None:
            raise head.config_error(
                "",
                f"label {label} may occur and has no new id, which padded=True could not report. "
                "Set relabel's unmapped to drop or keep.",
            )
        steps.finish()
        return Folded(count, steps.space, steps.class_names)


def _begin(head: Head, engine: Engine, arrays: Arrays) -> Steps:
    """The head's result as `Pipeline.annotate` would leave it."""
    space, frame = getattr(head, "space", "unknown"), arrays.get("image_shape")
    if space == "unknown" and "space" in arrays:
        space = stated_space(arrays)
    if engine.frame is not None:
        frame = engine.frame
    elif frame is not None and "image_shape" not in head.inputs and dtype_name(frame) == "float64":
        frame = frame.derived(lambda sizes: astype(sizes, "float32"))
    return Steps(engine, space, stated_names(arrays) if "class_names" in arrays else None, frame)
