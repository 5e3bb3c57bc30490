"""The flags of the commands that take ground truth."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import click

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError
from detpost.base.options import Choice, Flag, Integer, ListOf, Options, Text
from detpost.batch.inputs import expand_inputs
from detpost.batch.outputs import protect_inputs
from detpost.cli.options import PATH, Command, named_files, together
from detpost.evaluate.truth import TRUTH_FORMATS, Truth, read_classes, read_truth, truth_files
from detpost.evaluate.truth.models import model_files, read_models
from detpost.evaluate.truth.units import UNITS
from detpost.formats import Images
from detpost.formats.catalog import data_file
from detpost.formats.labels.data_yaml import read_data_set

_UNIT = click.Choice(list(UNITS), case_sensitive=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")


def truth_options(*, required: bool) -> Callable[[Command], Command]:
    """For `load_truth`."""
    return together(
        click.option(
            "--gt",
            required=required,
            type=PATH,
            metavar="TRUTH",
            help="The ground truth: a file, a folder or a glob.",
        ),
        click.option(
            "--gt-format",
            type=click.Choice(TRUTH_FORMATS, case_sensitive=False),
            metavar="FORMAT",
            help=f"Its format, if that is not recognised: {', '.join(TRUTH_FORMATS)}.",
        ),
        click.option(
            "--split",
            metavar="NAME",
            help="Of a YOLO or BOP data set. Default: val; for BOP, test.",
        ),
        click.option(
            "--gt-columns",
            metavar="NAMES",
            help="As --columns, for truth in a table or text files.",
        ),
        click.option(
            "--gt-unit", type=_UNIT, help="Of true translations. Default: mm for BOP, else m."
        ),
        click.option(
            "--classes",
            type=PATH,
            metavar="FILE",
            help="Class names: one on each line from label 0, YOLO's data.yaml, or COCO JSON.",
        ),
    )


model_options = together(
    click.option(
        "--models",
        type=PATH,
        metavar="PATH",
        help="The objects' points, for ADD or outlines: an .npz, .ply or .xyz file, or a folder.",
    ),
    click.option("--model-unit", type=_UNIT, help="Of the models. Default: mm for .ply, else m."),
)


def option_flags(options: type[Options]) -> Callable[[Command], Command]:
    """A flag for each option but `id_pattern`, which is a shared one. See `given_options`."""
    flags = []
    for name, (default, kind, help, _) in options.options.items():
        details: dict[str, Any] = {"type": float, "metavar": "NUMBER"}
        if isinstance(kind, Flag):
            details = {"is_flag": True}
        elif isinstance(kind, Choice):
            details = {"type": click.Choice(kind.choices, case_sensitive=False)}
        elif isinstance(kind, Integer):
            details = {"type": int, "metavar": "N"}
        elif isinstance(kind, ListOf):
            details = {"metavar": "N,N,...", "callback": lambda _, __, text: _numbers(text)}
        elif isinstance(kind, Text):
            details = {"metavar": "NAME"}
        shown = "" if default is None or isinstance(kind, Flag) else f"  [default: {default:g}]"
        if name != "id_pattern":
            flag = "--" + name.replace("_", "-")
            flags.append(click.option(flag, default=None, help=help + shown, **details))
    return together(*flags)


def _numbers(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"must be numbers, as in 0.05,0.07; got '{text}'.") from None


def given_options(options: type[Options], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The values that were given, checked before any file is read."""
    return options(
        **{name: flags[name] for name in options.options if flags[name] is not None}
    ).given


def load_truth(flags: Mapping[str, Any], images: Images | None) -> Truth:
    listed = flags["classes"]
    described = listed and data_file(listed)
    return read_truth(
        flags["gt"],
        flags["gt_format"],
        classes=listed and read_classes(listed),
        images=images,
        unit=flags["gt_unit"],
        split=flags["split"],
        columns=flags["gt_columns"],
        data_set=read_data_set(described) if described else None,
    )


def load_models(flags: Mapping[str, Any], truth: Truth) -> dict[int, Array] | None:
    if flags["models"] is None:
        return None
    return read_models(flags["models"], unit=flags["model_unit"], classes=truth.classes)


def check_outputs(
    outputs: Iterable[str | None], inputs: Sequence[str], flags: Mapping[str, Any]
) -> None:
    """Refuse outputs that would replace each other, an input, or a file that a flag names."""
    paths = [path for path in outputs if path]
    if "-" in paths:
        raise ConfigError("this command cannot write a file to standard output (-). Name a file.")
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise ConfigError("two outputs have the same name.")
    if any(Path(path).exists() for path in paths):
        read: list[str | PathLike[str]] = [s.path for s in expand_inputs(inputs)]
        read += [argument[1:] for argument in inputs if argument.startswith("@")]
        read += named_files({**flags, "gt": None})  # Not all that its folder holds is truth.
        read += truth_files(flags["gt"], flags["split"]) if flags["gt"] else ()
        read += model_files(flags["models"]) if flags.get("models") else ()
        protect_inputs(paths, read)
