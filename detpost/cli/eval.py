"""`detpost eval`."""

import json
from collections.abc import Callable
from typing import Any

import click

from detpost.batch.results import load_results
from detpost.cli import truth_options as shared
from detpost.cli.errors import say
from detpost.cli.options import PATH, Command, id_pattern_option, input_format_option, strict_option
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.evaluation import evaluate
from detpost.evaluate.report import score_report
from detpost.formats import read_images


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
@click.option(
    "--images",
    type=PATH,
    metavar="SOURCE",
    help="The images and their sizes, for truth in YOLO labels or a table.",
)
@id_pattern_option
@input_format_option
@strict_option
@shared.json_option
@_gate_option("--fail-under", "Exit 1 if the figure is lower, as in AP=0.3. May be repeated.")
@_gate_option("--fail-over", "Exit 1 if the figure is higher, as in ADD=0.02. May be repeated.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the curves, as .png, .svg or .pdf.")
def command(results: tuple[str, ...], **flags: Any) -> None:
    """Score results against ground truth.

    Gives COCO's twelve figures, VOC or DOTA AP, proposal recall or the errors of poses, overall
    and for each class.

    \b
    Example:
      detpost eval found.npz --gt sample_data/truth.json --plot curves.png
    """
    options = shared.given_options(Criteria, flags)
    if flags["plot"]:
        from detpost.plot.figures import chart_format

        chart_format(flags["plot"])
        shared.check_outputs([flags["plot"]], results, flags)
    truth = shared.load_truth(flags, flags["images"] and read_images(flags["images"]))
    detections = load_results(results, flags["input_format"], flags["strict"])
    score = evaluate(detections, truth, models=shared.load_models(flags, truth), **options)

    failures = []
    for gates, sign, word in ((flags["fail_under"], 1, "under"), (flags["fail_over"], -1, "over")):
        for name, limit in gates:
            value = score.overall(score.figure_name(name))
            # Sums of precisions are rounded: a perfect result must pass AP=1.
            if not sign * (value - limit) >= -1e-12:
                state = f"{value:.6g}, {word} {limit:g}" if value == value else "undefined"
                failures.append(f"failed: {name} is {state}.")
    if flags["plot"]:
        from detpost.plot.curves import plot_curves

        plot_curves(score, flags["plot"])
    click.echo(json.dumps(score.to_dict()) if flags["as_json"] else score_report(score))
    for failure in failures:
        say(failure)
    if failures:
        raise click.exceptions.Exit(1)
