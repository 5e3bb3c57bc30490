"""`detpost sweep`."""

import json
from collections.abc import Mapping
from typing import Any

import click

from detpost.backend.devices import check_devices
from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output
from detpost.cli import options
from detpost.cli import truth_options as shared
from detpost.cli.options import PATH
from detpost.cli.progress import share_bar
from detpost.evaluate.metrics.precision import PrecisionScore
from detpost.sweep import report
from detpost.sweep.grid import STAGE, parse_grid
from detpost.sweep.trials import SweepCriteria, sweep


@click.command()
@options.inputs_argument
@options.config_options()
@click.option(
    "-g",
    "--grid",
    multiple=True,
    metavar="STAGE.OPTION=VALUES",
    help="Values to try: a list such as 0.5,0.6,null, or FIRST:LAST:STEP. May be repeated. "
    "stage=nms,soft_nms tries those stages in the place of the config's NMS.",
)
@shared.truth_options(required=True)
@shared.option_flags(SweepCriteria)
@shared.model_options
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write the best config.")
@click.option(
    "--thresholds",
    type=PATH,
    metavar="FILE",
    help="Write a filter config with each class's score threshold for the best F1.",
)
@click.option("--plot", type=PATH, metavar="FILE", help="Draw a heat map, as .png, .svg or .pdf.")
@shared.json_option
@options.reading_options
@options.device_options
@click.option("-q", "--quiet", is_flag=True, help="No progress bar.")
def command(inputs: tuple[str, ...], **flags: Any) -> None:
    """Score a grid of settings, reading the inputs once.

    The table gives each setting's distance from the best with a paired bootstrap interval, and
    says which are within noise. Without --config, the pipeline is the first stage that --grid
    names.

    \b
    Example:
      detpost sweep --config yolox_coco sample_data/yolox.npz --gt sample_data/truth.json \\
          --grid yolo.iou_threshold=0.45:0.75:0.1 --grid yolo.score_threshold=0.001,0.1,0.3 \\
          -o best.yaml --thresholds f1.yaml --plot sweep.png
    """
    criteria, grid = shared.given_options(SweepCriteria, flags), parse_grid(flags["grid"])
    if not (flags["config"] or grid or flags["thresholds"]):
        raise ConfigError("give a --config, a --grid of values to try, or both.")
    pipeline = options.load_pipeline(flags["config"], flags["settings"], _lone_stage(grid))
    if flags["plot"]:
        from detpost.plot.figures import chart_format

        chart_format(flags["plot"])
    shared.check_outputs([flags["output"], flags["thresholds"], flags["plot"]], inputs, flags)
    run_config = options.load_run_config(pipeline, flags)
    truth = shared.load_truth(flags, run_config.naming.images)
    if flags["thresholds"] and SweepCriteria(**criteria).metric_for(truth) in ("pose", "bop"):
        raise ConfigError("--thresholds needs a metric for boxes.")
    sources = options.find_inputs(inputs, flags)
    models = shared.load_models(flags, truth)
    criteria.pop("id_pattern", None)  # The run applies it.
    if flags["device"] != "auto":
        check_devices(flags["device"])  # Last, since the driver has been starting meanwhile.
    with share_bar(flags["quiet"]) as advance:
        done = sweep(
            run_config,
            sources,
            grid,
            truth,
            models=models,
            device=flags["device"],
            advance=advance,
            **criteria,
        )

    if flags["output"]:
        _write(flags["output"], report.best_config(done))
    if flags["thresholds"] and isinstance(done.score, PrecisionScore):
        _write(flags["thresholds"], report.thresholds_config(done.score))
    if flags["plot"]:
        from detpost.plot.heat_map import plot_heat_map

        plot_heat_map(done, flags["plot"])
    click.echo(
        json.dumps(report.sweep_summary(done)) if flags["as_json"] else report.sweep_report(done)
    )


def _lone_stage(grid: Mapping[str, list[Any]]) -> str:
    names = [*grid.get(STAGE, ()), *(key.partition(".")[0] for key in grid), "filter"]
    return str(names[0])


def _write(path: str, text: str) -> None:
    with atomic_output(path) as file:
        file.write(text.encode())
