"""The stages by name: the shipped ones, and those that installed packages offer."""

from importlib import import_module

from detpost.base.errors import ConfigError
from detpost.base.options import suggest
from detpost.base.stage_list import STAGES
from detpost.ops.stage import Stage

__all__ = ["ENTRY_POINTS", "STAGES", "stage_class"]

ENTRY_POINTS = "detpost.stages"


def stage_class(name: str) -> type[Stage]:
    """Imports that stage alone."""
    if name not in STAGES:
        return _plug_in(name)
    module, _, attribute = STAGES[name].partition(":")
    stage: type[Stage] = getattr(import_module(module), attribute)
    return stage


def _plug_in(name: str) -> type[Stage]:
    from importlib.metadata import entry_points

    offered = entry_points(group=ENTRY_POINTS)
    places = sorted({entry.value for entry in offered.select(name=name)})
    if not places:
        raise ConfigError(f"unknown stage '{name}'. {suggest(name, [*STAGES, *offered.names])}")
    if len(places) > 1:
        raise ConfigError(f"the stage '{name}' is both {' and '.join(places)}. Uninstall one.")
    try:
        stage = offered[name].load()
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"the stage '{name}' did not load from {places[0]}: {error}") from error
    if not (
        isinstance(stage, type) and issubclass(stage, Stage) and vars(stage).get("name") == name
    ):
        raise ConfigError(f"{places[0]} must be a subclass of Head, Step or Gather named '{name}'.")
    return stage
