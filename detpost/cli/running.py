"""What `run` and the one-stage commands do once their flags are parsed."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from detpost.backend.devices import check_devices
from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.outputs import FolderOutput, protect_inputs, result_paths
from detpost.batch.runner import Execution, Run
from detpost.cli import options
from detpost.cli.destination import files_read, open_output, protect_from_one, writes_one_each
from detpost.cli.progress import Progress
from detpost.formats import output_format
from detpost.pipeline.registry import stage_class

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.

run_options = options.together(
    options.output_options,
    options.reading_options,
    options.classes_option,
    options.device_options,
    options.batch_options,
)


def run_command(flags: Mapping[str, Any], stage: str | None = None) -> None:
    """`flags` holds the inputs, `config_options`, `run_options` and the flags of `stage`."""
    given = {name: flags[name] for name in stage_class(stage).options} if stage else {}
    pipeline = options.load_pipeline(flags["config"], flags["settings"], stage, given)
    output, format = None if flags["output"] == "-" else flags["output"], flags["format"]
    one_each = _check_usage(flags, output, pipeline.gathers)
    if flags["device"] != "auto" and not flags["scheduler"]:
        check_devices(flags["device"])
    run_config = options.load_run_config(pipeline, flags, flags["classes"])
    sources = options.find_inputs(flags["inputs"], flags)
    read = files_read(flags, sources)
    execution = Execution(
        flags["device"], flags["threads"], flags["scheduler"], flags["keep_going"]
    )

    if len(sources) > 1:
        _keep_freed_memory()
    skipped = 0
    if output is not None and one_each:
        chosen = output_format(None, format or "npz")
        run_config = run_config._replace(
            output_format=chosen.name, identity_rotations=flags["identity_rotations"]
        )
        paths = result_paths(output, sources, chosen)
        protect_inputs(paths, read)
        with FolderOutput(output, run_config, flags["shard"]) as folder:
            folder.begin(sources)
            sources, skipped = _still_to_do(sources, folder, flags)
            with (
                Progress(len(sources), flags["quiet"]) as progress,
                _watched(run_config, flags, progress, read, paths) as (run_config, watch),
            ):
                run = Run(run_config, execution, watch)
                run.write_each(sources, folder)
    else:
        protect_from_one(output, read)
        run, progress = _run_into_one(run_config, execution, sources, output, flags, read)
    progress.summarise(run, skipped, output)
    if run.failed:
        raise click.exceptions.Exit(1)


def _run_into_one(
    run_config: RunConfig,
    execution: Execution,
    sources: Sequence[Source],
    output: str | None,
    flags: Mapping[str, Any],
    read: list[str],
) -> tuple[Run, Progress]:
    progress, written = Progress(len(sources), flags["quiet"]), [output] if output else []
    with (
        _watched(run_config, flags, progress, read, written) as (run_config, watch),
        open_output(output, flags) as writer,
        progress,
    ):
        run = Run(run_config, execution, watch)
        run.write(sources, writer)
        if run.failed and not run.inputs:
            raise click.exceptions.Exit(1)  # An empty result must not replace an earlier one.
    return run, progress


@contextmanager
def _watched(
    run_config: RunConfig,
    flags: Mapping[str, Any],
    progress: Progress,
    read: list[str],
    written: Sequence[str],
) -> Iterator[tuple[RunConfig, Callable[[Outcome], None]]]:
    """The job, and what is shown each outcome. With --explain, that also writes its file."""
    path = flags.get("explain")
    if path is None:
        yield run_config, progress.advance
        return
    from detpost.batch.explaining import Explainer

    explainer = Explainer.of(run_config.pipeline, path)
    protect_inputs([path], read, "--explain")
    if os.path.realpath(path) in map(os.path.realpath, written):
        raise ConfigError(f"the result is written to {path}. Give --explain another name.")
    with atomic_output(path) as file:
        file.write(explainer.header)

        def watch(outcome: Outcome) -> None:
            progress.advance(outcome)
            file.write(b"" if outcome.error else outcome.explanation)

        yield run_config._replace(explainer=explainer.explain), watch


def _check_usage(flags: Mapping[str, Any], output: str | None, gathers: bool) -> bool:
    """Refuse flags that do not go together. Returns whether each input gets its own result."""
    one_each = writes_one_each(flags, output)
    for flag in ("resume", "shard"):
        if flags[flag] and not one_each:
            raise ConfigError(
                f"--{flag} needs a result for each input: pass -o FOLDER/, in a format of one "
                "file. Afterwards, `detpost convert FOLDER -o OUT` merges the results."
            )
    if flags["resume"] and flags.get("explain"):
        raise ConfigError("--explain cannot describe the inputs that --resume skips. Drop one.")
    if one_each and gathers:
        raise ConfigError("this pipeline gathers all inputs into one result, so -o must be a FILE.")
    if "-" in flags["inputs"] and (flags["scheduler"] or flags["resume"]):
        raise ConfigError("standard input cannot be used with --scheduler or --resume.")
    return one_each


def _keep_freed_memory() -> None:
    """glibc would return each input's arrays to the system, and fault their pages in again."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _still_to_do(
    sources: list[Source], folder: FolderOutput, flags: Mapping[str, Any]
) -> tuple[list[Source], int]:
    """This shard's inputs that have no result yet, and how many have one."""
    index, count = flags["shard"] or (0, 1)
    mine = sources[index::count]
    left = [source for source in mine if not (flags["resume"] and folder.has(source))]
    return [source._replace(position=at) for at, source in enumerate(left)], len(mine) - len(left)
