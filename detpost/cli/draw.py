"""`detpost draw`."""

from pathlib import Path
from typing import Any

import click

from detpost.base.formatting import counted
from detpost.batch.inputs import expand_inputs, read_common
from detpost.batch.job import RunConfig
from detpost.batch.naming import Naming
from detpost.batch.outputs import protect_inputs
from detpost.batch.results import load_results
from detpost.cli import options
from detpost.cli import truth_options as shared
from detpost.cli.errors import say
from detpost.cli.options import PATH
from detpost.cli.progress import share_bar
from detpost.evaluate.truth.models import read_models
from detpost.formats import match_images, pick_ids, read_images
from detpost.formats.images import IMAGE_EXTENSIONS
from detpost.plot import backgrounds
from detpost.plot.draw import Drawing
from detpost.plot.gallery import Gallery, Votes, select
from detpost.plot.scenes import Scenes


@click.command()
@click.argument("results", nargs=-1, required=True, type=PATH, metavar="RESULTS...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    metavar="OUT",
    help="A FOLDER/ for a picture of each image, or one .png, .jpg or .webp FILE for them all.",
)
@click.option(
    "--format",
    type=click.Choice(["png", "jpg", "webp"]),
    default="png",
    help="Of the pictures in a folder.  [default: png]",
)
@click.option(
    "--images",
    type=PATH,
    metavar="SOURCE",
    help="A folder of photographs, or one. COCO JSON or CSV gives the sizes of blank sheets.",
)
@click.option(
    "--image", "chosen", multiple=True, metavar="ID", help="Only this image. May be repeated."
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N images.")
@click.option("--score-threshold", type=float, metavar="NUMBER", help="Leave out lower scores.")
@click.option("--tags/--no-tags", default=True, help="Write the class and score beside each box.")
@shared.truth_options(required=False)
@click.option(
    "--iou-threshold",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.5,
    metavar="NUMBER",
    help="The overlap that makes a hit.  [default: 0.5]",
)
@click.option("--class-agnostic", is_flag=True, help="A hit need not have the right label.")
@click.option(
    "--cameras",
    type=PATH,
    metavar="PATH",
    help="To draw poses: BOP's scene_camera.json, or a folder above it. The data set's photographs "
    "and models are used too. Default: those of a BOP --gt.",
)
@options.with_option("To draw poses: the array intrinsics, and extents for 3D boxes.")
@shared.model_options
@click.option(
    "--votes",
    multiple=True,
    type=PATH,
    metavar="INPUT",
    help="Inputs of `detpost poses`: draw their vote maps, by the options of --config and --set.",
)
@options.config_options()
@options.id_pattern_option
@options.input_format_option
@options.strict_option
@click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary.")
def command(results: tuple[str, ...], output: str, **flags: Any) -> None:
    """Draw results over their photographs, or on blank sheets.

    With --gt, hits are green, false alarms red and missed objects yellow.

    \b
    Example:
      detpost draw detections.npz --gt sample_data/truth.json --score-threshold 0.3 -o pictures/
    """
    detections = load_results(results, flags["input_format"], flags["strict"])
    if flags["id_pattern"]:
        detections.image_ids = pick_ids(detections.image_ids, flags["id_pattern"])
    common = read_common(flags["with_files"])
    if common and not flags["votes"]:
        detections = backgrounds.with_cameras(detections, common)
    detections = select(detections, flags["chosen"], flags["limit"], flags["score_threshold"])

    source = flags["images"] and Path(flags["images"])
    is_photograph = source and source.suffix.lower() in IMAGE_EXTENSIONS
    is_table = source and not is_photograph and not source.is_dir()
    listed = (
        read_images(source) if is_table or (source and source.is_dir() and flags["gt"]) else None
    )
    if listed and is_table and listed.sizes is not None:
        detections.image_extras["image_hw"] = listed.sizes[
            match_images(detections.image_ids, listed)
        ]
    truth = flags["gt"] and shared.load_truth(flags, listed)
    classes = options.load_classes(flags["classes"])
    scenes = Scenes.at(flags["cameras"], flags["split"]) if flags["cameras"] else None
    if truth and not scenes and not common:
        scenes = Scenes.beside(truth.objects)
    models = flags["models"] or (scenes.model_folder() if scenes else None)
    names = classes or (truth and truth.classes) or None
    drawing = Drawing(
        detections,
        truth,
        classes=classes,
        models=read_models(models, unit=flags["model_unit"], classes=names) if models else None,
        on_photographs=bool(source and not is_table),
        tags=flags["tags"],
        iou_threshold=flags["iou_threshold"],
        class_agnostic=flags["class_agnostic"],
    )
    ids, photographs = drawing.detections.image_ids, {}
    if scenes:
        drawing.detections = backgrounds.with_camera_list(drawing.detections, scenes.cameras(ids))
        photographs = scenes.photographs(ids)
    if source and not is_table:
        photographs = backgrounds.find_photographs(drawing.detections, source)
    gallery = Gallery(drawing, output, flags["format"], photographs)
    shared.check_outputs(gallery.paths, [*results, *flags["votes"]], flags)
    protect_inputs(gallery.paths, photographs.values())

    votes: Votes = ()
    if flags["votes"]:
        pipeline = options.load_pipeline(flags["config"], flags["settings"], "hough")
        run_config = RunConfig(pipeline, common, Naming(None, flags["id_pattern"]))
        sources = expand_inputs(flags["votes"], None, flags["with_files"])
        votes = backgrounds.vote_maps(run_config, sources, drawing.detections.image_ids)
    with share_bar(flags["quiet"]) as advance:
        gallery.save(votes, advance)
    if not flags["quiet"]:
        images = counted(detections.image_count, "image")
        say(f"{counted(len(detections), 'detection')} on {images}, drawn to {output}.")
