"""A config: found, read, checked, overridden and turned into stages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from detpost.base import limits
from detpost.base.errors import ConfigError, InputError
from detpost.base.files import reading
from detpost.base.options import OptionError, suggest
from detpost.base.text import decode_text, read_stream
from detpost.ops.stage import Gather, Stage, Step
from detpost.pipeline.functions import step_of
from detpost.pipeline.registry import stage_class
from detpost.pipeline.values import Written, config_error, is_null, option_value, plain_key
from detpost.pipeline.yaml_tree import parse_yaml

SECTIONS = ("inputs", "extras", "stages")
ROLES = ("row", "image", "drop", "keypoints", "masks")
_EXAMPLE = "stages: [nms: {iou_threshold: 0.5}]"


class Config:
    """Options stay unchecked until `build`, so that an override can supply or mend one."""

    def __init__(self, tree: Any, source: str = "") -> None:
        whole = Written("", source)
        if not isinstance(tree, Mapping):
            raise config_error(
                whole, f"a config is a mapping with a list of stages, as in {_EXAMPLE}"
            )
        sections = _by_word(tree)
        for word, (key, _) in sections.items():
            if word not in SECTIONS:
                raise config_error(key, f"unknown key '{key}'. {suggest(word, SECTIONS)}")
        key, listed = sections.get("stages", (whole, None))
        if not isinstance(listed, list | tuple) or not listed:
            raise config_error(
                key, f"'stages' must be a list of one or more stages, as in {_EXAMPLE}"
            )
        self.entries = [_Entry(item, key) for item in listed]
        self.inputs = _names(*sections.get("inputs", ("inputs", None)))
        self.extras = _names(*sections.get("extras", ("extras", None)))

    def override(self, key: str, value: Any) -> None:
        """Set STAGE.OPTION, inputs.NAME or extras.NAME."""
        section, _, name = key.partition(".")
        section, place = plain_key(section), Written(name, getattr(key, "origin", ""))
        if not name:
            raise config_error(key, f"'{key}' must be STAGE.OPTION, such as nms.iou_threshold.")
        if section in ("inputs", "extras"):
            names = self.inputs if section == "inputs" else self.extras
            names.pop(place, None)
            names.update(_names(place, {place: value}))
            return
        entries = [entry for entry in self.entries if entry.stage.name == section]
        if not entries:
            present = ", ".join(entry.stage.name for entry in self.entries)
            raise config_error(
                key, f"the pipeline has no stage '{section}'. Its stages: {present}."
            )
        if len(entries) > 1:
            problem = f"the pipeline has {len(entries)} '{section}' stages, so this is ambiguous."
            raise config_error(key, f"{problem} Set the option in the config.")
        entries[0].set(place, value)

    def build(self) -> tuple[tuple[Stage, ...], dict[str, str], dict[str, str]]:
        """The stages, the array name for each mapped input, and the role of each named extra."""
        stages = tuple(entry.build() for entry in self.entries)
        for entry, stage in zip(self.entries[1:], stages[1:], strict=True):
            if not isinstance(stage, Step | Gather):
                problem = f"'{stage.name}' reads a network's arrays, so it must be the first stage."
                raise config_error(entry.place, problem)
        return stages, self._checked_inputs(stages), self._checked_extras()

    def _checked_inputs(self, stages: Iterable[Stage]) -> dict[str, str]:
        from detpost.pipeline.names import DESCRIPTIONS, first_reader

        readers = [*stages]
        readers.append(first_reader(readers[0]))
        checked = {}
        for name, (key, array) in _by_word(self.inputs).items():
            if name not in DESCRIPTIONS and not any(stage.reads(name) for stage in readers):
                valid = {*DESCRIPTIONS, *(each for stage in readers for each in stage.inputs)}
                raise config_error(key, f"inputs: no stage reads '{key}'. {suggest(name, valid)}")
            checked[name] = str(array)
        return checked

    def _checked_extras(self) -> dict[str, str]:
        for key, role in self.extras.items():
            if role.lower() not in ROLES:
                listed = f"{', '.join(ROLES[:-1])} or {ROLES[-1]}"
                raise config_error(key, f"extras: {key} must be {listed}; got '{role}'.")
        return {str(key): role.lower() for key, role in self.extras.items()}


class _Entry:
    """One item of `stages`: a name, {name: options}, a stage or a function."""

    def __init__(self, item: Any, section: Any) -> None:
        options: Mapping[Any, Any]
        if isinstance(item, Stage):
            self.place, self.stage, options = item.name, type(item), item.given
        elif callable(item) and not isinstance(item, type):
            self.stage, options = step_of(item), {}
            self.place = self.stage.name
        else:
            self.place, options = _name_and_options(item, section)
            try:
                self.stage = stage_class(plain_key(self.place))
            except ConfigError as error:
                raise config_error(self.place, str(error)) from None
        self.options = _by_word(options)

    def set(self, key: str, value: Any) -> None:
        main = self._main_name(plain_key(key))
        self.options = {w: pair for w, pair in self.options.items() if self._main_name(w) != main}
        self.options[plain_key(key)] = (key, value)

    def build(self) -> Stage:
        values = {}
        for word, (_, value) in self.options.items():
            declared = self.stage.options.get(self._main_name(word))
            values[word] = value if declared is None else option_value(value, declared)
        try:
            return self.stage(**values)
        except OptionError as error:
            blamed = self._main_name(error.key)
            keys = [key for w, (key, _) in self.options.items() if self._main_name(w) == blamed]
            raise config_error(keys[-1] if keys else self.place, str(error)) from None

    def _main_name(self, word: str) -> str:
        return self.stage.aliases.get(word, word)


def _name_and_options(item: Any, section: Any) -> tuple[str, Mapping[Any, Any]]:
    if isinstance(item, str):
        return item, {}
    if not isinstance(item, Mapping) or not item:
        raise config_error(section, f"each stage is a name with its options, as in {_EXAMPLE}")
    (name, options), *others = item.items()
    if others:
        key = others[0][0]
        raise config_error(
            key,
            f"'{key}' stands beside the stage '{name}'. Indent it further if it is an option, "
            "or begin its line with '- ' if it is the next stage.",
        )
    if is_null(options):
        return name, {}
    if not isinstance(options, Mapping):
        raise config_error(name, f"{name}: its options must be a mapping, as in {{option: value}}.")
    return name, options


def _by_word(mapping: Mapping[Any, Any]) -> dict[str, tuple[Any, Any]]:
    """Each key in its plain spelling, with the key as written and its value."""
    words: dict[str, tuple[Any, Any]] = {}
    for key, value in mapping.items():
        if plain_key(key) in words:
            raise config_error(
                key, f"duplicate key '{key}', the same as '{words[plain_key(key)][0]}'."
            )
        words[plain_key(key)] = (key, value)
    return words


def _names(section: str, mapping: Any) -> dict[str, str]:
    if is_null(mapping):
        return {}
    if not isinstance(mapping, Mapping):
        raise config_error(
            section, f"'{section}' must be a mapping of names, as in {{name: name}}."
        )
    for key, value in mapping.items():
        if not isinstance(value, str) or not value:
            raise config_error(key, f"'{key}' must be given one name; got {value!r}.")
    return dict(mapping)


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
