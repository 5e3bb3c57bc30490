"""What is done to each input of a run, wherever it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from detpost import __version__
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, DetpostError, DeviceError, InputError
from detpost.batch.inputs import Source, read_common
from detpost.batch.naming import Naming, read_categories
from detpost.batch.resume import digest
from detpost.detections import Detections
from detpost.detections.result_file import result_bytes
from detpost.formats import read_arrays, write_detections
from detpost.ops.stage import Arrays
from detpost.pipeline.pipeline import Bound, Pipeline


class Outcome:
    """What became of one input, or of a batch of like ones: results, or else an error."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.source = sources, sources[0]
        self.results: list[Any] = []
        """One for each of the job's variants, or for its pipeline."""
        self.error: DetpostError | None = None
        self.input_warnings: list[str] = []
        self.unusable: dict[str, int] = {}
        self.device = "cpu"
        self.image_ids: list[str] = []
        self.detections = 0
        self.content = b""
        """In place of `results`, if the job has an `output_format`: the bytes of its file."""
        self.fingerprint = ""
        """Of the input, if the job has an `output_format`."""
        self.explanation = b""

    @property
    def label(self) -> str:
        last = self.sources[-1].label
        return last if len(self.sources) == 1 else f"{self.source.label} to {last}"

    def split(self) -> list[Outcome]:
        """An outcome for each input."""
        if len(self.sources) == 1:
            return [self]
        parts = [Outcome([source]) for source in self.sources]
        each = self.results[0].image_count // len(parts)
        for at, part in enumerate(parts):
            part.results = [result.images(at * each, (at + 1) * each) for result in self.results]
            part.image_ids = self.image_ids[at * each : (at + 1) * each]
            part.device, part.detections = self.device, len(part.results[0])
        return parts

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Keep this input's error, with its name in front. A failed device ends the whole run."""
        try:
            yield
        except DeviceError as error:
            raise type(error)(f"{self.label}: {error}") from None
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
    variants: tuple[Pipeline, ...] = ()
    """Pipelines that each input goes through in place of `pipeline`."""

    @staticmethod
    def load(
        pipeline: Pipeline,
        with_files: Sequence[str],
        images: str | None,
        id_pattern: str | None,
        classes: Mapping[int, str] | None = None,
    ) -> RunConfig:
        """Reads the files of --with and --images."""
        naming, common = Naming(images, id_pattern, classes), read_common(with_files)
        if images and any(stage.given.get("mapping") == "names" for stage in pipeline.stages):
            common = {**read_categories(images), **common}
        return RunConfig(pipeline, common, naming)

    def read(self, source: Source) -> dict[str, Array]:
        angle = self.pipeline.stages[0].given.get("angle")
        return read_arrays(source.path, self.input_format, angle)

    def deliver(self, outcome: Outcome) -> None:
        """Count the first result, and leave of the results what is wanted."""
        detections = outcome.results[0]
        outcome.image_ids = [*map(str, detections.image_ids.tolist())]
        outcome.detections = len(detections)
        if self.output_format == "npz":
            outcome.results, outcome.content = [], result_bytes(detections)
        elif self.output_format:
            file, identity = BytesIO(), self.identity_rotations
            write_detections(detections, file, self.output_format, identity_rotations=identity)
            outcome.results, outcome.content = [], file.getvalue()


def config_digest(run_config: RunConfig) -> str:
    """Of everything but the input that a result depends on. Devices and threads are not in it."""
    pipeline, naming = run_config.pipeline, run_config.naming
    stages = [(s.name, [getattr(s, name) for name in s.options]) for s in pipeline.stages]
    sections = sorted(pipeline.inputs.items()), sorted(pipeline.extras.items())
    formats = run_config.input_format, run_config.output_format, run_config.identity_rotations
    settings = (__version__, stages, sections, formats, naming.settings(), run_config.strict)
    arrays = sorted(run_config.common.items())
    arrays += naming.images._asdict().items() if naming.images else []
    parts: list[bytes | str] = [ascii(settings)]
    parts += [ascii(read) for stage in pipeline.stages if (read := stage.file_contents())]
    for name, array in ((name, np.asarray(value)) for name, value in arrays if value is not None):
        parts += [ascii((name, array.dtype.str, array.shape)), array.tobytes()]
    return digest(*parts)
