"""The flags that several commands share, and what they add up to."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from detpost.base.errors import ConfigError

if TYPE_CHECKING:
    from detpost.batch.inputs import Source
    from detpost.batch.job import RunConfig
    from detpost.pipeline import Pipeline

Command = TypeVar("Command", bound=Callable[..., Any])


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # It would stand for the working folder, or for no flag at all.
            self.fail("it is empty. Is a variable of the shell not set?", param, ctx)
        return super().convert(value, param, ctx)


PATH = _Path(readable=False)
"""Completes as a path. Whoever opens it reports what else is wrong with it."""


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several flags as one decorator, in this order in the help."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def complete_configs(ctx: click.Context, param: click.Parameter, start: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from detpost.pipeline.config import shipped_configs

    names = [CompletionItem(name) for name in shipped_configs() if name.startswith(start)]
    return names if start and names else [CompletionItem(start, type="file")]


def _check_device(ctx: click.Context, param: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+(,[0-9]+)*)?", value.lower()):
        raise click.BadParameter(f"must be auto, cpu, cuda, cuda:N or cuda:N,M; got '{value}'.")
    return value.lower()


def _apply_threads(ctx: click.Context, param: click.Parameter, count: int | None) -> int | None:
    if count is not None and not ctx.resilient_parsing:
        from detpost.backend import set_threads

        set_threads(count)
        ctx.call_on_close(lambda: set_threads(None))
    return count


def _parse_shard(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not max(1, int(match[1])) <= int(match[2]):
        raise click.BadParameter(f"must be I/N, with I from 0 to N-1 or from 1 to N; got '{text}'.")
    from detpost.batch.resume import check_job_array

    check_job_array(int(match[1]), int(match[2]))
    return int(match[1]) % int(match[2]), int(match[2])


def _with_columns(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    text = ctx.meta.get("columns")
    if text is None or ctx.resilient_parsing:
        return name
    from detpost.formats.text.columns import Columns, InputFormat

    return InputFormat.of(name, Columns.parse(text))


inputs_argument = click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")


def config_options(*, required: bool = False) -> Callable[[Command], Command]:
    """Gives `config` and `settings`, for `load_pipeline`."""
    return together(
        click.option(
            "-c",
            "--config",
            required=required,
            metavar="FILE",
            shell_complete=complete_configs,
            help="A YAML config, or the name of a shipped one (`detpost init` lists them).",
        ),
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="STAGE.OPTION=VALUE",
            help="Override an option of the config. May be repeated.",
        ),
    )


output_options = together(
    click.option(
        "-o",
        "--output",
        type=PATH,
        metavar="OUT",
        help="One FILE, or a FOLDER/ with a result for each input. Without it: a table on a "
        "terminal, JSON Lines in a pipe.",
    ),
    click.option("--format", metavar="FORMAT", help="The output's format, if not its extension's."),
    click.option(
        "--identity-rotations",
        is_flag=True,
        help="Write BOP even if no rotation was estimated, with the identity in its place.",
    ),
)

id_pattern_option = click.option(
    "--id-pattern",
    metavar="REGEX",
    help="Pick the image id out of a longer name: the first group, or else the whole match.",
)

input_format_option = together(
    click.option(
        "--input-format",
        metavar="FORMAT",
        callback=_with_columns,
        help="The inputs' format, if not their extensions'.",
    ),
    click.option(
        "--columns",
        metavar="NAMES",
        is_eager=True,
        expose_value=False,
        callback=lambda ctx, _, text: ctx.meta.update(columns=text),
        help="What the columns or fields of text inputs hold: all in turn (class,score,cx,cy,w,h), "
        "or some by their titles (image=image_path,score=p).",
    ),
)
"""Gives `input_format`, which carries the columns to the readers."""

naming_options = together(
    click.option(
        "--images",
        type=PATH,
        metavar="SOURCE",
        help="Image ids and original sizes: COCO JSON, CSV or a folder of images.",
    ),
    id_pattern_option,
    input_format_option,
)
"""Gives `images`, `id_pattern` and `input_format`."""

classes_option = click.option(
    "--classes",
    type=PATH,
    metavar="FILE",
    help="The classes in the order of their labels: a name on each line, data.yaml, or COCO JSON.",
)


def with_option(help: str) -> Callable[[Command], Command]:
    """Gives `with_files`."""
    text = f"{help} May be repeated."
    return click.option("--with", "with_files", multiple=True, type=PATH, metavar="FILE", help=text)


force_option = click.option("--force", is_flag=True, help="Replace FILE if it exists.")


def protect_config(path: str, force: bool) -> None:
    """A config may hold the user's edits, so unlike a result it is replaced only on request."""
    if os.path.isfile(path) and not force:
        raise ConfigError(f"{path} exists already. Give -o another name, or pass --force.")


strict_option = click.option(
    "--strict", is_flag=True, help="Fail on NaN or infinite values, and on mixed parts."
)

reading_options = together(
    with_option("Arrays common to all inputs, such as anchors.npy or an .npz."),
    naming_options,
    strict_option,
)
"""Gives `with_files`, `images`, `id_pattern`, `input_format` and `strict`."""

device_options = together(
    click.option(
        "--device",
        default="auto",
        metavar="auto|cpu|cuda|cuda:N",
        callback=_check_device,
        shell_complete=lambda _, __, start: [
            d for d in ("auto", "cpu", "cuda") if d.startswith(start)
        ],
        help="Where to compute. auto, the default, takes whichever finishes sooner. "
        "cuda:0,1 shares the inputs between two GPUs.",
    ),
    click.option(
        "--threads",
        type=click.IntRange(1, 4096),
        metavar="N",
        callback=_apply_threads,
        help="The most CPU threads to compute on. Default: one for each core.",
    ),
)
"""Gives `device` and `threads`. The thread limit is in force by the time the command runs."""

batch_options = together(
    click.option(
        "--keep-going", is_flag=True, help="Finish the other inputs after a bad one, then exit 1."
    ),
    click.option(
        "--resume",
        is_flag=True,
        help="Skip inputs whose result in FOLDER/ is complete, from the same input and config.",
    ),
    click.option(
        "--shard",
        metavar="I/N",
        callback=_parse_shard,
        help="Take every Nth input, into FOLDER/. I runs from 0 to N-1, or from 1 to N.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of a Dask scheduler."),
    click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary."),
)


def load_pipeline(
    config: str | None,
    settings: Iterable[str] = (),
    stage: str | None = None,
    flags: Mapping[str, Any] | None = None,
) -> Pipeline:
    """The config's pipeline, or else `stage` alone. `--set` overrides it, and `flags` win."""
    from detpost.pipeline import Pipeline
    from detpost.pipeline.values import Written
    from detpost.pipeline.yaml_tree import parse_value

    given = []
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise ConfigError(f"--set {setting}: write it as in --set nms.iou_threshold=0.6.")
        given.append((key, text, f"--set {key}"))
    for name, value in (flags or {}).items():
        if value is not None:
            given.append((f"{stage}.{name}", str(value), "--" + name.replace("_", "-")))
    overrides: dict[str, Any] = {}
    for key, text, origin in given:
        overrides.pop(key, None)
        overrides[Written(key, origin)] = parse_value(text, origin)
    if config is None:
        return Pipeline.from_dict({"stages": [stage]}, overrides)
    return Pipeline.from_yaml(config, overrides)


def named_files(flags: Mapping[str, Any]) -> list[str]:
    """The files that the command's flags name."""
    single = map(flags.get, ("images", "classes", "config", "gt"))
    return [*flags.get("with_files", ()), *filter(None, single)]


def find_inputs(arguments: Sequence[str], flags: Mapping[str, Any]) -> list[Source]:
    """Folders and globs pass over the `named_files`."""
    from detpost.batch.inputs import expand_inputs

    return expand_inputs(arguments, flags["input_format"], named_files(flags), flags["strict"])


def load_classes(path: str | None) -> dict[int, str] | None:
    """Those of --classes, by label."""
    if path is None:
        return None
    from detpost.evaluate.truth.classes import read_classes

    return read_classes(path)


def load_run_config(
    pipeline: Pipeline, flags: Mapping[str, Any], classes: str | None = None
) -> RunConfig:
    """`flags` holds the values of `reading_options`, and `classes` names the inputs' classes."""
    from detpost.batch.job import RunConfig

    files = flags["with_files"], flags["images"], flags["id_pattern"], load_classes(classes)
    loaded = RunConfig.load(pipeline, *files)
    return loaded._replace(input_format=flags["input_format"], strict=flags["strict"])
