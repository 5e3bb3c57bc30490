"""Finding and reading a config: the user's file, or one that is shipped in the package."""

from os import PathLike
from pathlib import Path
from typing import Any

from detpost import limits
from detpost.detections import reading
from detpost.errors import ConfigError, InputError
from detpost.ops.options import suggest
from detpost.pipeline.yaml_tree import parse_yaml
from detpost.text import decode_text, read_stream


def shipped_configs() -> dict[str, Path]:
    from detpost.backend import INSTALL_FOLDER

    return {path.stem: path for path in sorted((INSTALL_FOLDER / "configs").glob("*.yaml"))}


def find_config(name: str | PathLike[str]) -> Path:
    """A file of that name if there is one, else the shipped config."""
    path = Path(name)
    if path.exists() and not path.is_dir():
        return path
    shipped = shipped_configs()
    word = str(name).removesuffix(".yaml")
    if word in shipped:
        return shipped[word]
    hint = suggest(path.stem, shipped)
    raise ConfigError(f"{name}: there is no such file, and no shipped config of that name. {hint}")


def read_config(name: str | PathLike[str]) -> Any:
    """The config's tree of `Written` values."""
    path = find_config(name)
    try:
        with reading(name), path.open("rb") as file:
            text = decode_text(read_stream(file, limits.CONFIG_BYTES))
    except InputError as error:
        raise ConfigError(str(error)) from None
    return parse_yaml(text, str(name))
