"""What the commands run, sweep and draw do, as functions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

from detpost.base.files import FilePath
from detpost.batch.inputs import Source, expand_inputs
from detpost.batch.job import RunConfig
from detpost.batch.runner import Execution, Run
from detpost.detections import Detections, concatenate
from detpost.pipeline import Pipeline

if TYPE_CHECKING:
    from detpost.evaluate import Truth
    from detpost.sweep.trials import Sweep

Paths: TypeAlias = FilePath | Iterable[FilePath]


def run(
    config: Pipeline | FilePath,
    inputs: Paths,
    *,
    overrides: Mapping[str, Any] | None = None,
    with_files: Paths = (),
    images: FilePath | None = None,
    id_pattern: str | None = None,
    strict: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> Detections:
    """One result from files, folders, globs and @lists, as `detpost run` gives it.

    `config` is a pipeline, a YAML file or the name of a shipped config. `overrides` is as in
    `Pipeline.with_options`, and the other arguments are the command's flags.
    """
    job, sources = _job(config, inputs, overrides, with_files, images, id_pattern, strict)
    parts: list[Detections] = []
    Run(job, Execution(device, threads)).write(sources, SimpleNamespace(add=parts.append))
    return concatenate(parts)


def sweep(
    config: Pipeline | FilePath,
    inputs: Paths,
    truth: Truth | Detections | FilePath,
    grid: Mapping[str, Sequence[Any]],
    *,
    overrides: Mapping[str, Any] | None = None,
    with_files: Paths = (),
    images: FilePath | None = None,
    id_pattern: str | None = None,
    strict: bool = False,
    device: str = "auto",
    **options: Any,
) -> Sweep:
    """Score every combination of `grid`, such as {"yolo.iou_threshold": [0.5, 0.6]}.

    The inputs are read once, as by `run`. `options` are those of `evaluate`, and `figure`,
    `resamples`, `confidence` and `seed`. The result's `best.setting.pipeline` is the winner.
    """
    from detpost.evaluate.evaluation import as_truth
    from detpost.sweep import trials

    job, sources = _job(config, inputs, overrides, with_files, images, id_pattern, strict)
    scored = as_truth(truth, job.naming.images)
    return trials.sweep(job, sources, grid, scored, device=device, **options)


def draw(
    detections: Detections | FilePath,
    output: FilePath,
    *,
    images: FilePath | None = None,
    truth: Truth | Detections | FilePath | None = None,
    score_threshold: float | None = None,
    limit: int | None = None,
) -> list[str]:
    """Draw a result into a picture or a folder, as `detpost draw` does. Returns the files.

    `images` is a photograph or a folder of them. With `truth`, hits, false alarms and missed
    objects get colours of their own.
    """
    from pathlib import Path

    from detpost.batch.outputs import protect_inputs
    from detpost.evaluate.evaluation import as_result, as_truth
    from detpost.formats import read_images
    from detpost.plot.backgrounds import find_photographs
    from detpost.plot.draw import Drawing
    from detpost.plot.gallery import Gallery, select

    chosen = select(as_result(detections).numpy(), (), limit, score_threshold)
    listed = read_images(images) if images and truth is not None and Path(images).is_dir() else None
    scored = None if truth is None else as_truth(truth, listed)
    drawing = Drawing(chosen, scored, on_photographs=images is not None)
    photographs = {} if images is None else find_photographs(drawing.detections, Path(images))
    gallery = Gallery(drawing, os.fspath(output), "png", photographs)
    protect_inputs(gallery.paths, photographs.values(), "output")
    gallery.save()
    return list(gallery.paths)


def _job(
    config: Pipeline | FilePath,
    inputs: Paths,
    overrides: Mapping[str, Any] | None,
    with_files: Paths,
    images: FilePath | None,
    id_pattern: str | None,
    strict: bool,
) -> tuple[RunConfig, list[Source]]:
    if isinstance(config, Pipeline):
        pipeline, beside = config.with_options(overrides or {}), []
    else:
        pipeline, beside = Pipeline.from_yaml(config, overrides), _listed(config)
    common, listed = _listed(with_files), None if images is None else os.fspath(images)
    job = RunConfig.load(pipeline, common, listed, id_pattern)._replace(strict=strict)
    beside += [*common, *filter(None, [listed])]
    return job, expand_inputs(_listed(inputs), None, beside, strict)


def _listed(paths: Paths) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]
