"""From a pipeline and lists of option values to every pipeline that they combine to."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import product
from math import prod
from typing import Any, NamedTuple

from detpost.base.errors import ConfigError
from detpost.base.options import ListOf
from detpost.ops.stage import Step
from detpost.pipeline import Pipeline
from detpost.pipeline.registry import stage_class
from detpost.pipeline.values import Written, plain_key
from detpost.pipeline.yaml_tree import parse_value

STAGE = "stage"
"""The key whose values are ways of suppressing boxes, each in the place of the config's own."""

MOST_SETTINGS = 10_000
_SUPPRESSION = ("nms", "soft_nms", "matrix_nms", "fuse")
_KEPT_BY_ANY = ("max_detections", "class_agnostic", "compare", "radius")
_KEPT_BY_NMS = ("iou_threshold", "inclusive", "eta", "pixel_offset", "class_radii")
_KEPT_FROM_STEP = ("score_threshold", "pre_nms_top_n", "box_format", "angle")


class Setting(NamedTuple):
    values: dict[str, Any]
    """The grid's keys that apply to it, each with its value. Empty for the config as given."""
    pipeline: Pipeline


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """From arguments such as nms.iou_threshold=0.5,0.6 and nms.iou_threshold=0.3:0.7:0.1."""
    grid: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = text.partition("=")
        key = Written(plain_key(key), f"--grid {key}")
        if not listed.strip() or not (key == STAGE or "." in key):
            raise ConfigError(f"--grid {text}: write it as in --grid nms.iou_threshold=0.5,0.6.")
        if key in grid:
            raise ConfigError(f"--grid {key} is given twice. List all its values in one.")
        if ";" in listed:
            items = [parse_value(part, key.origin) for part in listed.split(";")]
        else:
            items = parse_value("[" + listed.replace(",", ", ") + "]", key.origin)
        if len(items) == 1 and isinstance(items[0], list) and not _takes_lists(key):
            items = items[0]
        grid[key] = [value for item in items for value in _range(item, key.origin)]
    return grid


def _takes_lists(key: str) -> bool:
    stage, _, name = key.partition(".")
    declared = stage_class(stage).options.get(name) if name else None
    kinds = getattr(declared.kind, "kinds", [declared.kind]) if declared else []
    return any(isinstance(kind, ListOf) for kind in kinds)


def _range(item: Any, origin: str) -> list[Any]:
    """FIRST:LAST:STEP with both ends, in decimal arithmetic so that 0.1:0.3:0.1 ends at 0.3."""
    number = r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d{1,2})?)\s*"
    parts = re.fullmatch(":".join([number] * 3), item) if isinstance(item, str) else None
    if parts is None:
        return [item]
    first, last, step = map(Decimal, parts.groups())
    if step <= 0 or not 0 <= last - first < MOST_SETTINGS * step:
        raise ConfigError(
            f"{origin}: {item} must be FIRST:LAST:STEP, rising, of under {MOST_SETTINGS:,} values."
        )
    count = int((last - first) / step) + 1
    return [Written(f"{first + n * step:f}", origin) for n in range(count)]


def expand(pipeline: Pipeline, grid: Mapping[str, Sequence[Any]]) -> list[Setting]:
    """The config as given, then each combination once. The last key varies fastest.

    With the key `stage`, the options of each listed stage multiply only its own settings.
    """
    methods = [plain_key(name) for name in grid.get(STAGE, ())]
    if empty := [key for key, values in grid.items() if not len(values)]:
        raise ConfigError(f"the grid has no values for {empty[0]}.")
    owners = {key: key.partition(".")[0] for key in grid if key != STAGE}
    settings: dict[str, Setting] = {}
    for method in methods or [""]:
        keys = [key for key, owner in owners.items() if owner not in methods or owner == method]
        if (count := len(settings) + prod(len(grid[key]) for key in keys)) > MOST_SETTINGS:
            raise ConfigError(f"the grid has {count:,} settings; the most is {MOST_SETTINGS:,}.")
        for values in product(*(grid[key] for key in keys)):
            chosen = dict(zip(keys, values, strict=True))
            own = {key: chosen.pop(key) for key in keys if owners[key] == method}
            varied = pipeline.with_options(chosen)
            shown = {STAGE: method} if method else {}
            shown |= {key: _value(varied, key) for key in chosen}
            if method:
                varied = _with_method(varied, method, methods, own)
                shown |= {key: _value(varied, key) for key in own}
            settings[identity(varied)] = Setting(shown, varied)
    given = settings.get(identity(pipeline))
    return list(settings.values()) if given else [Setting({}, pipeline), *settings.values()]


def identity(pipeline: Pipeline, without: Collection[str] = ()) -> str:
    """Equal for pipelines that do the same, whether defaults are spelt out or not.

    `without` are options of the first stage that may differ.
    """
    options = [
        (stage.name, [getattr(stage, name) for name in stage.options if at or name not in without])
        for at, stage in enumerate(pipeline.stages)
    ]
    return repr((options, pipeline.inputs, pipeline.extras))


def _value(pipeline: Pipeline, key: str) -> Any:
    """The value as the stage understood it."""
    owner, _, name = key.partition(".")
    if owner in ("inputs", "extras"):
        return getattr(pipeline, owner)[name]
    stage = next(stage for stage in pipeline.stages if stage.name == owner)
    return getattr(stage, stage.aliases.get(name, name))


def _with_method(
    pipeline: Pipeline, method: str, methods: Sequence[str], overrides: Mapping[str, Any]
) -> Pipeline:
    """The stage `method` in the place of the pipeline's suppression, or of its head's NMS."""
    kind = stage_class(method)
    if not issubclass(kind, Step) and method not in _SUPPRESSION:
        raise ConfigError(f"--grid stage: {method} cannot take the place of nms.")
    places = [at for at, s in enumerate(pipeline.stages) if s.name in (*_SUPPRESSION, *methods)]
    if len(places) > 1:
        raise ConfigError("--grid stage: the config has several stages that it could replace.")
    config = pipeline.to_dict()
    old = pipeline.stages[places[0] if places else 0]
    names = [*_KEPT_BY_ANY, *(_KEPT_BY_NMS if method == "nms" else ())]
    names += old.options if old.name == method else _KEPT_FROM_STEP if places else ()
    kept = {n: getattr(old, n) for n in names if n in old.options and n in kind.options}
    kept = {n: v for n, v in kept.items() if v != kind.options[n].default}
    kept = {n: v for n, v in kept.items() if v is not None or old.name == method}
    if method == "fuse" and old.name != method:
        kept["weights"] = [1]  # The inputs are all of one model.
    if places:
        config["stages"][places[0]] = {method: kept}
    else:
        if "iou_threshold" in old.options:
            config["stages"][0][old.name] |= {"iou_threshold": None, "max_detections": None}
        if getattr(old, "radius", None):
            off = {"compare": "volume", "radius": None, "class_radii": None}
            config["stages"][0][old.name] |= off
        config["stages"].insert(1, {method: kept})
    return Pipeline.from_dict(config, overrides)
