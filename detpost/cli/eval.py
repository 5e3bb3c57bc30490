"""`detpost eval`."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace
from typing import Any

import click

from detpost.backend import get_threads
from detpost.backend.devices import check_devices
from detpost.base.errors import ConfigError
from detpost.batch.results import load_results
from detpost.cli import options
from detpost.cli import truth_options as shared
from detpost.cli.errors import say
from detpost.cli.options import PATH, Command
from detpost.detections import Detections, concatenate
from detpost.evaluate import report
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.analysis.bootstrap import Resampling, paired_difference
from detpost.evaluate.analysis.confusion import SCORE_THRESHOLD, confusion_matrix
from detpost.evaluate.analysis.errors import analyse_errors
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.feeding import Feeder
from detpost.evaluate.metrics.scoring import Score
from detpost.formats import read_images

_NEEDED_FLAGS = {
    "settings": ("--set", "config"),
    "with_files": ("--with", "config"),
    "score_threshold": ("--score-threshold", "confusion"),
    **{name: (f"--{name}", "against") for name in Resampling.options},
}


def _parse_gates(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
    gates = []
    for text in texts:
        name, _, limit = text.partition("=")
        try:
            gates.append((name.strip(), float(limit.replace(",", "."))))
        except ValueError:
            raise click.BadParameter(
                f"must be FIGURE=NUMBER, as in AP=0.3; got '{text}'."
            ) from None
    return gates


def _gate_option(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar="FIGURE=N", callback=_parse_gates, help=help)


@click.command()
@click.argument("results", nargs=-1, required=True, type=PATH, metavar="RESULTS...")
@shared.truth_options(required=True)
@shared.option_flags(Criteria)
@shared.model_options
@options.config_options()
@options.reading_options
@options.device_options
@shared.json_option
@_gate_option("--fail-under", "Exit 1 if the figure is lower, as in AP=0.3. May be repeated.")
@_gate_option("--fail-over", "Exit 1 if the figure is higher, as in ADD=0.02. May be repeated.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the curves, as .png, .svg or .pdf.")
@click.option("--errors", is_flag=True, help="Say how much AP each kind of mistake costs.")
@click.option("--confusion", is_flag=True, help="Say which classes are taken for which.")
@click.option("--confusion-plot", type=PATH, metavar="FILE", help="Draw that matrix too.")
@click.option(
    "--score-threshold",
    type=float,
    metavar="NUMBER",
    help=f"The least score that the confusion matrix counts.  [default: {SCORE_THRESHOLD}]",
)
@click.option(
    "--against",
    type=PATH,
    metavar="RESULTS",
    help="Give the difference from this result, with a paired interval, overall and by class.",
)
@shared.option_flags(Resampling)
@click.option("-q", "--quiet", is_flag=True, help="No progress bar.")
def command(results: tuple[str, ...], **flags: Any) -> None:
    """Score results against ground truth.

    Gives the figures of COCO (boxes, masks or keypoints), LVIS, VOC, DOTA, KITTI or BOP, proposal
    recall or the errors of poses, overall and for each class. With --config, the inputs are raw
    outputs, and go through its pipeline.

    \b
    Example:
      detpost eval detections.npz --gt sample_data/truth.json --plot curves.png
      detpost eval --config yolox_coco sample_data/yolox.npz --gt sample_data/truth.json --errors
    """
    flags["confusion"] = flags["confusion"] or bool(flags["confusion_plot"])
    resampling = shared.given_options(Resampling, flags)
    _check_usage(results, flags)
    accumulator = _accumulated(results, flags)
    score = accumulator.compute()
    failures = _failures(score, flags)

    sections: dict[str, tuple[Any, Callable[[Any], str]]] = {}
    if flags["errors"]:
        sections["errors"] = analyse_errors(score), report.errors_report
    if flags["confusion"]:
        least = SCORE_THRESHOLD if flags["score_threshold"] is None else flags["score_threshold"]
        sections["confusion"] = confusion_matrix(score, least), report.confusion_report
    if flags["against"]:
        accumulator.reset()
        format = None if flags["config"] else flags["input_format"]
        accumulator.update(load_results([flags["against"]], format, flags["strict"]))
        paired = paired_difference(score, accumulator.compute(), **resampling)
        sections["against"] = paired, report.paired_report

    if flags["plot"]:
        from detpost.plot.curves import plot_curves

        plot_curves(score, flags["plot"])
    if flags["confusion_plot"]:
        from detpost.plot.confusion import plot_confusion

        plot_confusion(sections["confusion"][0], flags["confusion_plot"])
    if flags["as_json"]:
        more = {name: value.to_dict() for name, (value, _) in sections.items()}
        click.echo(json.dumps(score.to_dict() | more))
    else:
        texts = [as_text(value) for value, as_text in sections.values()]
        click.echo("\n\n".join([report.score_report(score), *texts]))
    for failure in failures:
        say(failure)
    if failures:
        raise click.exceptions.Exit(1)


def _check_usage(results: Sequence[str], flags: Mapping[str, Any]) -> None:
    for name, (flag, needed) in _NEEDED_FLAGS.items():
        if flags[name] not in (None, ()) and not flags[needed]:
            raise ConfigError(f"{flag} needs --{needed}.")
    if flags["score_threshold"] != flags["score_threshold"]:
        raise ConfigError("--score-threshold must be a number.")
    if charts := [path for path in (flags["plot"], flags["confusion_plot"]) if path]:
        from detpost.plot.figures import chart_format

        for path in charts:
            chart_format(path)
        shared.check_outputs(charts, [*results, *filter(None, [flags["against"]])], flags)


def _accumulated(results: Sequence[str], flags: Mapping[str, Any]) -> Accumulator:
    """An accumulator that has been given all results."""
    criteria = shared.given_options(Criteria, flags)
    if flags["config"]:
        criteria.pop("id_pattern", None)  # The run applies it.

    def new_accumulator() -> Accumulator:
        truth = shared.load_truth(flags, flags["images"] and read_images(flags["images"]))
        return Accumulator(truth, models=shared.load_models(flags, truth), **criteria)

    with ThreadPoolExecutor(1) as thread:
        accumulator = thread.submit(new_accumulator)
        if get_threads() == 1:
            accumulator.result()
        try:
            if flags["device"] != "auto":
                check_devices(flags["device"])
            if flags["config"]:
                _run_config(results, flags, lambda: Feeder(thread, [(accumulator.result(), None)]))
            else:
                detections = load_results(results, flags["input_format"], flags["strict"])
                accumulator.result().update(detections)
        except Exception:
            accumulator.result()  # A fault of the truth is named first, whichever was found first.
            raise
        return accumulator.result()


def _run_config(
    inputs: Sequence[str], flags: Mapping[str, Any], new_feeder: Callable[[], Feeder]
) -> None:
    """The feeder is asked for when the first result is there, since it waits for the truth."""
    from detpost.batch.runner import Execution, Run
    from detpost.cli.progress import Progress

    pipeline = options.load_pipeline(flags["config"], flags["settings"])
    run_config = options.load_run_config(pipeline, flags)
    sources = options.find_inputs(inputs, flags)
    feeder, batches = cache(new_feeder), list[Detections]()

    def feed(batch: Detections) -> None:
        feeder().add(batch, max(run.devices, default="cpu"))

    with Progress(len(sources), flags["quiet"]) as progress:
        run = Run(run_config, Execution(flags["device"], flags["threads"]), progress.advance)
        whole = flags["errors"] or flags["confusion"]
        run.write(sources, SimpleNamespace(add=batches.append if whole else feed))
    if batches:
        feed(concatenate(batches))
    feeder().close()
    feeder().wait()


def _failures(score: Score, flags: Mapping[str, Any]) -> list[str]:
    failures = []
    for gates, sign, word in ((flags["fail_under"], 1, "under"), (flags["fail_over"], -1, "over")):
        for name, limit in gates:
            value = score.overall(score.figure_name(name))
            # Sums of precisions are rounded: a perfect result must pass AP=1.
            if not sign * (value - limit) >= -1e-12:
                state = f"{value:.6g}, {word} {limit:g}" if value == value else "undefined"
                failures.append(f"failed: {name} is {state}.")
    return failures
