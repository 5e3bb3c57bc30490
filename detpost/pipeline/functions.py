"""A Python function as a stage."""

from collections.abc import Callable

from detpost.base.errors import ConfigError
from detpost.detections import Detections
from detpost.ops.stage import Arrays, Step


class FunctionStep(Step):
    """The base of the class that `step_of` makes for each function."""

    function: Callable[[Detections], Detections]

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        result = type(self).function(detections)
        if not isinstance(result, Detections):
            raise ConfigError(f"{self.name} must return Detections, not {type(result).__name__}.")
        return result


def step_of(function: Callable[[Detections], Detections]) -> type[FunctionStep]:
    name = getattr(function, "__name__", type(function).__name__)
    return type(name, (FunctionStep,), {"name": name, "function": staticmethod(function)})
