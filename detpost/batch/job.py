"""What is done to each input of a run, wherever it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import NamedTuple

import numpy as np

from detpost import __version__
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, DetpostError, DeviceError, InputError
from detpost.batch import scan
from detpost.batch.detector import detect, detect_together
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.naming import Naming
from detpost.batch.resume import digest, fingerprint
from detpost.detections import Detections
from detpost.detections.result_file import result_bytes
from detpost.formats import read_arrays, write_detections
from detpost.ops.stage import Arrays
from detpost.pipeline.pipeline import Bound, Pipeline

_GPU_BATCH_BYTES = 64 << 20
_DOUBT_EVERY = 16  # A mix-up shows in every input of a run, and looking for one is slow.


class Outcome:
    """What became of one input: a result, or else an error."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.found: Detections | None = None
        self.error: DetpostError | None = None
        self.input_warnings: list[str] = []
        self.unusable: dict[str, int] = {}
        self.device = "cpu"
        self.image_ids: list[str] = []
        self.detections = 0
        self.content = b""
        """In place of `found`, if the job has an `output_format`: the bytes of its file."""
        self.fingerprint = ""
        """Of the input, if the job has an `output_format`."""
        self.explanation = b""

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Keep this input's error, with its name in front. A failed device ends the whole run."""
        try:
            yield
        except DeviceError as error:
            raise type(error)(f"{self.source.label}: {error}") from None
        except MemoryError:
            self.error = InputError(f"{self.source.label}: there is not enough memory for it.")
        except DetpostError as error:
            problem = str(error).removeprefix(f"{self.source.path}: ")
            problem = problem.removeprefix(f"{self.source.label}: ")
            kind = ConfigError if isinstance(error, ConfigError) else InputError
            self.error = kind(f"{self.source.label}: {problem}")


class RunConfig(NamedTuple):
    pipeline: Pipeline
    common: Arrays
    """Arrays for every input that lacks them."""
    naming: Naming
    input_format: str | None = None
    strict: bool = False
    """Whether NaN and infinite values are an error."""
    output_format: str | None = None
    """Set if each input gets a file of its own, which is then encoded where it is computed."""
    identity_rotations: bool = False
    explainer: Callable[[Detections, Bound, str], bytes] | None = None

    def read(self, source: Source) -> dict[str, Array]:
        angle = self.pipeline.stages[0].given.get("angle")
        return read_arrays(source.path, self.input_format, angle)

    def inspect(self, outcome: Outcome, bound: Bound) -> None:
        """Count the input's NaN and infinite values."""
        outcome.unusable = scan.unusable_values(bound.arrays, bound.head, self.strict)

    def decode(
        self,
        outcome: Outcome,
        bound: Bound,
        choice: DeviceChoice,
        detections: Detections | None = None,
    ) -> Detections:
        """The first stage's result with its ids and extras. `found` is the bare one, if known."""
        if bound.head is None:
            detections = Detections.from_arrays(bound.arrays)
        elif detections is None:
            detections = detect(bound.head, bound.arrays, choice)
        outcome.input_warnings += self.pipeline.annotate(detections, bound)
        named = "image_ids" in bound.arrays
        outcome.input_warnings += self.naming.apply(
            detections, None if named else outcome.source.stem
        )
        outcome.device = choice.device
        return detections

    def refine(self, found: Detections, bound: Bound, choice: DeviceChoice) -> Detections:
        """The later stages, up to the first that gathers."""
        # What a head leaves is too little to be worth a trip to the GPU, unless that was asked for.
        return self.pipeline.refine(found, bound, "cpu" if choice.automatic else choice.device)

    def warning(self, outcome: Outcome, bound: Bound) -> None:
        """Look for mix-ups in an input that the head has accepted."""
        position = outcome.source.position
        if bound.head and (position < _DOUBT_EVERY or position % _DOUBT_EVERY == 0):
            outcome.input_warnings += bound.head.input_warnings(bound.arrays)

    def process(self, sources: Sequence[Source], choice: DeviceChoice) -> list[Outcome]:
        """Read and run these inputs. For the GPU, they wait until they fill a batch.

        The small chores before and after go in loops of their own, where their code stays cached.
        """
        outcomes = [Outcome(source) for source in sources]
        if self.output_format:
            # Before reading: a file that changes in between is done again, not skipped.
            for outcome in outcomes:
                outcome.fingerprint = fingerprint(outcome.source.path)
        waiting: list[tuple[Outcome, Bound]] = []
        size = 0
        for outcome in outcomes:
            with outcome.catching():
                bound = self.pipeline.bind(self.read(outcome.source), self.common)
                self.inspect(outcome, bound)
                waiting.append((outcome, bound))
                size += sum([array.nbytes for array in bound.arrays.values()])
                del bound
            if choice.device == "cpu" or size >= _GPU_BATCH_BYTES or outcome is outcomes[-1]:
                self._compute(waiting, choice)
                waiting, size = [], 0
        for outcome in outcomes:
            if outcome.found is not None:
                with outcome.catching():
                    self._deliver(outcome, outcome.found)
        return outcomes

    def _compute(self, waiting: list[tuple[Outcome, Bound]], choice: DeviceChoice) -> None:
        inputs = [bound for _, bound in waiting]
        joined = detect_together(inputs, choice.device) if len(inputs) > 1 else {}
        for at, (outcome, bound) in enumerate(waiting):
            with outcome.catching():
                detections = self.decode(outcome, bound, choice, joined.get(at))
                self.warning(outcome, bound)
                if self.explainer:
                    outcome.explanation = self.explainer(detections, bound, choice.device)
                outcome.found = self.refine(detections, bound, choice)

    def _deliver(self, outcome: Outcome, detections: Detections) -> None:
        outcome.image_ids, outcome.detections = (
            [*map(str, detections.image_ids.tolist())],
            len(detections),
        )
        if self.output_format == "npz":
            outcome.found, outcome.content = None, result_bytes(detections)
        elif self.output_format:
            file, identity = BytesIO(), self.identity_rotations
            write_detections(detections, file, self.output_format, identity_rotations=identity)
            outcome.found, outcome.content = None, file.getvalue()


def config_digest(run_config: RunConfig) -> str:
    """Of everything but the input that a result depends on. Devices and threads are not in it."""
    pipeline, naming = run_config.pipeline, run_config.naming
    stages = [(s.name, [getattr(s, name) for name in s.options]) for s in pipeline.stages]
    sections = sorted(pipeline.inputs.items()), sorted(pipeline.extras.items())
    formats = run_config.input_format, run_config.output_format, run_config.identity_rotations
    settings = (__version__, stages, sections, formats, naming.pattern, run_config.strict)
    arrays = sorted(run_config.common.items())
    arrays += naming.matcher.images._asdict().items() if naming.matcher else []
    parts: list[bytes | str] = [ascii(settings)]
    for name, array in ((name, np.asarray(value)) for name, value in arrays if value is not None):
        parts += [ascii((name, array.dtype.str, array.shape)), array.tobytes()]
    return digest(*parts)
