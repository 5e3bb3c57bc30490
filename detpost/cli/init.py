"""`detpost init`."""

import click

from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output
from detpost.base.options import suggest
from detpost.cli.options import PATH, force_option, protect_config
from detpost.pipeline.config import shipped_configs


@click.command()
@click.argument(
    "name",
    required=False,
    shell_complete=lambda _, __, start: [n for n in shipped_configs() if n.startswith(start)],
)
@click.option(
    "-o", "--output", type=PATH, metavar="FILE", help="Write it here, not to standard output."
)
@force_option
def command(name: str | None, output: str | None, force: bool) -> None:
    """Write a shipped config, with its comments, to start from.

    Without NAME, list the shipped configs.

    \b
    Example:
      detpost init yolox_coco -o my_detector.yaml
    """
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
    if output is None or output == "-":
        click.echo(shipped[word].read_text("utf-8"), nl=False)
        return
    protect_config(output, force)
    with atomic_output(output) as file:
        file.write(shipped[word].read_bytes())
