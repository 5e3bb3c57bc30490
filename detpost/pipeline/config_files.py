"""Finding and reading a config: the user's file, or one that is shipped in the package."""

import codecs
from os import PathLike
from pathlib import Path
from typing import Any

from detpost.errors import ConfigError
from detpost.ops.options import suggest
from detpost.pipeline.values import Written
from detpost.pipeline.yaml_tree import limit, over_limit, parse_yaml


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
    most = limit("DETPOST_MAX_CONFIG_BYTES")
    try:
        with find_config(name).open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise ConfigError(f"{name}: {error.strerror}.") from None
    if len(data) > most:
        place = Written("", str(name))
        raise over_limit(place, "it has too many bytes for a config", "DETPOST_MAX_CONFIG_BYTES")
    encoding = (
        "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    )
    return parse_yaml(data.decode(encoding), str(name))
