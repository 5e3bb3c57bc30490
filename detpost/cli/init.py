"""`detpost init`."""

import json
import os

import click

from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output
from detpost.base.options import suggest
from detpost.cli.errors import say
from detpost.cli.options import PATH, force_option, protect_config
from detpost.pipeline.config import shipped_configs

_SCHEMA_FILE = "detpost.schema.json"


@click.command()
@click.argument(
    "name",
    required=False,
    shell_complete=lambda _, __, start: [n for n in shipped_configs() if n.startswith(start)],
)
@click.option(
    "-o", "--output", type=PATH, metavar="FILE", help="Write it here, not to standard output."
)
@click.option(
    "--schema",
    is_flag=True,
    help=f"Also write {_SCHEMA_FILE} beside FILE, so that editors complete and check the config. "
    "Without NAME, write only that JSON Schema.",
)
@force_option
def command(name: str | None, output: str | None, schema: bool, force: bool) -> None:
    """Write a shipped config, with its comments, to start from.

    Without NAME, list the shipped configs.

    \b
    Example:
      detpost init yolox_coco -o my_detector.yaml
    """
    output = None if output == "-" and (name or schema) else output
    if name is None and schema:
        _write(_schema_text(), output, force)
        return
    shipped = shipped_configs()
    if name is None and output is None:
        for word, path in shipped.items():
            title = path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
            click.echo(f"{word:{max(map(len, shipped))}}  {title}")
        return
    if name is None:
        raise ConfigError(f"name the config to write: one of {', '.join(shipped)}.")
    word = name.removesuffix(".yaml")
    if word not in shipped:
        raise ConfigError(f"there is no shipped config '{name}'. {suggest(word, shipped)}")
    text = shipped[word].read_text("utf-8")
    _write(f"# yaml-language-server: $schema={_SCHEMA_FILE}\n" * schema + text, output, force)
    if output and schema:  # It is generated, so an older one is replaced.
        _write(_schema_text(), os.path.join(os.path.dirname(output), _SCHEMA_FILE), True)
    elif output:
        say("With --schema, editors complete this config's options.")


def _schema_text() -> str:
    from detpost.pipeline.schema import config_schema

    return json.dumps(config_schema(), indent=1) + "\n"


def _write(text: str, output: str | None, force: bool) -> None:
    if output is None:
        click.echo(text, nl=False)
        return
    protect_config(output, force)
    with atomic_output(output) as file:
        file.write(text.encode())
