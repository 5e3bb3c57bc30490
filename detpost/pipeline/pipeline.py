"""Stages run in order, on arrays under whatever names a file gives them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NamedTuple, overload

from detpost.base.arrays import Array, is_traced
from detpost.base.errors import ConfigError, InputError
from detpost.detections import Detections, PaddedDetections, is_result
from detpost.ops.box_options import GIVEN_ANGLE
from detpost.ops.engine_head import EngineHead
from detpost.ops.stage import Arrays, Gather, Head, Stage, Step
from detpost.pipeline.config import Config
from detpost.pipeline.extras import apply_roles, carry_extras, describe
from detpost.pipeline.folding import Tail
from detpost.pipeline.functions import FunctionStep
from detpost.pipeline.names import (
    DESCRIPTIONS,
    MODEL_ARRAYS,
    first_reader,
    lookalikes,
    picked,
    renamed,
    stage_names,
    with_stated_format,
)

_MAPPINGS = dict, Mapping  # The first is far quicker to test for.


class Bound(NamedTuple):
    """One input, ready for the stages."""

    arrays: dict[str, Array]
    """Under the names that the stages read."""
    head: Head | None
    """The stage that reads them; None for a saved result."""
    spare: tuple[str, ...]
    """The input's own arrays that no stage reads."""


class Pipeline:
    """A list of stages, each fed by the one before.

    `Pipeline([{"ssd": {"score_threshold": 0.1}}, {"filter": {"labels": [0]}}])` takes the three
    sections of a config as arguments; `Pipeline.from_yaml` reads them from a file. A stage after
    the first may also be a function from `Detections` to `Detections`.
    """

    stages: tuple[Stage, ...]
    # The inputs of a run mostly have the same array names, and are then matched once.
    _last_plan: tuple[Any, Head, dict[str, str], tuple[str, ...]] | None

    def __init__(
        self,
        stages: Sequence[str | Mapping[str, Any] | Stage | Callable[[Detections], Detections]],
        *,
        inputs: Mapping[str, str] | None = None,
        extras: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(stages, str | PathLike):
            raise ConfigError(
                f"Pipeline takes a list of stages. For {stages}, call Pipeline.from_yaml."
            )
        self._configure(Config({"stages": stages, "inputs": inputs, "extras": extras}), None)

    @classmethod
    def from_yaml(
        cls, config: str | PathLike[str], overrides: Mapping[str, Any] | None = None
    ) -> Pipeline:
        """Read a file, or the shipped config of that name. `overrides` is as in `with_options`."""
        from detpost.pipeline.config import read_config

        return cls.__new__(cls)._configure(Config(read_config(config), str(config)), overrides)

    @classmethod
    def from_dict(
        cls, config: Mapping[str, Any], overrides: Mapping[str, Any] | None = None
    ) -> Pipeline:
        """From a config that is already a mapping, such as `to_dict` returns."""
        return cls.__new__(cls)._configure(Config(config), overrides)

    @classmethod
    def from_text(cls, text: str) -> Pipeline:
        return cls.from_dict(json.loads(text, object_hook=lambda mapping: dict(mapping["pairs"])))

    def with_options(self, overrides: Mapping[str, Any]) -> Pipeline:
        """A new pipeline with some options changed: `{"nms.iou_threshold": 0.6}`."""
        config = {"stages": self.stages, "inputs": self.inputs, "extras": self.extras}
        return self.from_dict(config, overrides)

    def to_dict(self) -> dict[str, Any]:
        """The config, in plain lists and dicts. Options at their defaults appear only if given."""
        stages = [{stage.name: _plain(stage.given)} for stage in self.stages]
        sections = {"inputs": dict(self.inputs), "extras": dict(self.extras), "stages": stages}
        return {name: section for name, section in sections.items() if section}

    def to_yaml(self) -> str:
        """The text of a config that `from_yaml` reads back as this pipeline."""
        import yaml

        for stage in self.stages:
            if isinstance(stage, FunctionStep):
                raise stage.config_error("", "a function cannot be named in a config file.")
        return yaml.safe_dump(
            self.to_dict(), sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
        )

    def __repr__(self) -> str:
        return f"<Pipeline: {', '.join(map(repr, self.stages))}>"

    @overload
    def __call__(
        self, arrays: Arrays, *, device: str | None = None, padded: Literal[True]
    ) -> PaddedDetections: ...

    @overload
    def __call__(
        self,
        arrays: Arrays | Detections | Sequence[Arrays | Detections],
        *,
        device: str | None = None,
        padded: Literal[False] = False,
    ) -> Detections: ...

    def __call__(
        self,
        arrays: Arrays | Detections | Sequence[Arrays | Detections],
        *,
        device: str | None = None,
        padded: bool = False,
    ) -> Any:
        """Run on a mapping of names to NumPy arrays or torch tensors, or on a result.

        Images are numbered from 0 unless there is an array `image_ids`. A pipeline with a stage
        that gathers, such as `fuse`, also takes a list of inputs.

        With `padded`, the result is `PaddedDetections`, the host never waits for the GPU, and the
        call can be compiled or captured. Only filter, rescale and relabel may follow the head.
        """
        if isinstance(arrays, _MAPPINGS) and is_traced(next(iter(arrays.values()), None)):
            from detpost.ops import traced

            return traced.pipeline(self, arrays, device, padded)
        return self.run_eagerly(arrays, device, padded)

    def run_eagerly(self, arrays: Any, device: str | None, padded: bool) -> Any:
        """A call, as torch's tracing does not see it."""
        if padded:
            bound = self._bound(arrays)
            head, tail = self.padded_parts(bound)
            if isinstance(head, EngineHead):
                return PaddedDetections(*head.run(bound.arrays, device, "padded", tail).fields)
            return head.detect_padded(bound.arrays, device)
        if not self._gathered:
            return self._run_one(arrays, device)
        inputs = arrays if isinstance(arrays, list | tuple) else [arrays]
        return self.combine([self._run_one(each, device) for each in inputs], device)

    def padded_parts(self, bound: Bound) -> tuple[Head, Tail | None]:
        """The head, and the steps that must be part of its plan."""
        if bound.head is None:
            raise InputError("padded=True takes a network's raw arrays, not a result.")
        if later := self._gathered or (not isinstance(bound.head, EngineHead) and self._tail.steps):
            raise later[0].config_error("", "padded=True cannot include this stage.")
        return bound.head, self._tail if self._tail.steps else None

    @property
    def gathers(self) -> bool:
        """Whether some stage needs the results of all inputs at once."""
        return bool(self._gathered)

    # A call is the four parts below and the head's `detect`. A batch runs them one by one, to
    # join inputs for the head and to name images before the steps.

    def bind(self, arrays: Arrays, common: Arrays | None = None) -> Bound:
        """Match the input's arrays, and those `common` to all inputs, to the stages."""
        common = common or {}
        if is_result(arrays):
            self._check_takes_results()
            return Bound({**self._mapped(common), **arrays}, None, ())
        key = (tuple(arrays), tuple(common))
        plan = self._last_plan
        if plan is None or plan[0] != key:
            plan = self._last_plan = (key, *self._plan(*key))
        _, head, names, spare = plan
        bound = picked(names, arrays, common)
        if "box_format" in bound:
            head = with_stated_format(head, bound["box_format"])
        return Bound(bound, head, spare)

    def annotate(self, found: Detections, bound: Bound) -> list[str]:
        """Add ids and extras to the head's result. Returns warnings."""
        describe(found, bound.arrays)
        if bound.head is None:
            apply_roles(found, self.extras)
            warnings = _idle_options(self.stages[0], found, bound.arrays)
            return warnings + _idle_inputs(self.inputs)
        if not bound.spare:
            return []
        rows = bound.head.row_shape(bound.arrays)
        roles = {n: "image" for s in self._gathered if isinstance(s, Gather) for n in s.inputs}
        warnings = carry_extras(found, bound.arrays, bound.spare, rows, {**roles, **self.extras})
        unassigned = [name for name in bound.spare if name not in self.extras]
        return warnings + lookalikes(bound.head, unassigned, bound.arrays)

    def refine(self, found: Detections, bound: Bound, device: str | None) -> Detections:
        """Run the steps that work on each input alone."""
        for step in self._tail.steps if bound.head else self._steps:
            found = step.apply(found, bound.arrays, device)
        return found

    def combine(
        self, results: Sequence[Detections], device: str | None, common: Arrays | None = None
    ) -> Detections:
        """Run the first stage that gathers, and all after it. Without one, there is one result."""
        common = self._mapped(common or {})
        for stage in self._gathered:
            if isinstance(stage, Gather):
                results = [stage.combine(results, common, device)]
            elif isinstance(stage, Step):
                results = [stage.apply(results[0], common, device)]
        (detections,) = results
        return detections

    def _run_one(self, arrays: Arrays | Detections, device: str | None) -> Detections:
        if isinstance(arrays, Detections):
            self._check_takes_results()
            if self.extras:  # on a copy, since the result is the caller's
                arrays = arrays.replace(
                    row_extras=dict(arrays.row_extras), image_extras=dict(arrays.image_extras)
                )
                apply_roles(arrays, self.extras)
            return self.refine(arrays, Bound({}, None, ()), device)
        bound = self._bound(arrays)
        head, steps, folded = bound.head, self._tail.steps, None
        if head is None:
            detections, steps = Detections.from_arrays(arrays), self._steps
        elif steps and isinstance(head, EngineHead) and not bound.spare:
            # Spare arrays become extras or keypoints, which steps read and move.
            rows = head.run(bound.arrays, device, "flat", self._tail)
            detections, folded = head.detections(rows, bound.arrays), rows.folded
        else:
            detections = head.detect(bound.arrays, device)
        self.annotate(detections, bound)
        if folded:
            folded.settle(detections)
        for step in steps[folded.steps if folded else 0 :]:
            detections = step.apply(detections, bound.arrays, device)
        return detections

    def _bound(self, arrays: Arrays) -> Bound:
        if not isinstance(arrays, _MAPPINGS):
            raise InputError(
                f"a pipeline takes a mapping of names to arrays, or Detections; got "
                f"{type(arrays).__name__}. For one array, pass {{'output': array}}."
            )
        return self.bind({name: array for name, array in arrays.items() if array is not None})

    def _mapped(self, common: Arrays) -> Arrays:
        """The arrays that are common to all inputs, also under the names that the stages read."""
        names = renamed(list(common), self.stages, self.inputs)
        return picked({**{old: old for old in names.values()}, **names}, {}, common)

    def _configure(self, config: Config, overrides: Mapping[str, Any] | None) -> Pipeline:
        for key, value in (overrides or {}).items():
            config.override(key, value)
        self.stages, self.inputs, self.extras = config.build()
        gathering = [at for at, stage in enumerate(self.stages) if isinstance(stage, Gather)]
        split = min(gathering, default=len(self.stages))
        self._steps = [
            stage.before(self.stages[at + 1 : split])
            for at, stage in enumerate(self.stages[:split])
            if isinstance(stage, Step)
        ]
        self._gathered = self.stages[split:]
        self._tail = Tail(
            [s for s in self._steps if not (s is self.stages[0] and isinstance(s, Head))]
        )
        self._last_plan = None
        self.config_text = json.dumps(_paired(self.to_dict()), default=repr)
        """The config as an operator's argument; `from_text` reads it."""
        return self

    def _plan(
        self, own: tuple[str, ...], common: tuple[str, ...]
    ) -> tuple[Head, dict[str, str], tuple[str, ...]]:
        head = first_reader(self.stages[0])
        names = stage_names(own, common, [head, *self.stages], self.inputs)
        if head is not self.stages[0] and "boxes" not in names:
            raise self.stages[0].input_error(
                f"it needs a result, or an array 'boxes' (found: {', '.join(own) or 'none'}). "
                "For a network's raw arrays, begin the pipeline with the stage that decodes them."
            )

        def is_read(name: str) -> bool:
            known = name in DESCRIPTIONS or name in MODEL_ARRAYS
            return known or any(stage.reads(name) for stage in (head, *self._steps))

        spare = [
            n for n, old in names.items() if old in own and (n in self.extras or not is_read(n))
        ]
        return head, names, tuple(spare)

    def _check_takes_results(self) -> None:
        if not isinstance(self.stages[0], Step | Gather):
            raise self.stages[0].input_error(
                "this input is a finished result, and the stage reads a network's raw arrays. "
                "To suppress or drop more rows, use nms or filter."
            )


def _idle_options(first: Stage, detections: Detections, arrays: Arrays) -> list[str]:
    """A result says what its boxes are. An option that says otherwise is a misunderstanding."""
    own = {"box_format": detections.box_format}
    if detections.box_format == "rotated":
        own["angle"] = str(arrays.get(GIVEN_ANGLE, "cw_degrees"))
    if detections.box_format == "box3d":
        own["angle"] = "ccw_radians"
    return [
        f"this input is a result, whose {name} is {value}, so the option {name} has no effect on "
        "it. The option is for plain arrays, boxes and scores."
        for name, value in own.items()
        if len(detections) and first.given.get(name) not in (None, value)
    ]


def _idle_inputs(inputs: Mapping[str, str]) -> list[str]:
    return [
        f"this input is a result, which has its own {name}, so inputs.{name} has no effect on it. "
        "For a table or text file, name its columns with --columns."
        for name in ("boxes", "scores", "labels", "image_index")
        if inputs.get(name, name) != name
    ]


def _paired(value: Any) -> Any:
    """JSON's keys are text, and those of an option's mapping may be labels."""
    if isinstance(value, dict):
        return {"pairs": [[key, _paired(item)] for key, item in value.items()]}
    return [_paired(item) for item in value] if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value
