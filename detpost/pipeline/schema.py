"""A JSON Schema for configs, from the stages' own declarations, so that editors complete them.

It describes the plain spelling. A config may also quote numbers, or change a key's letter case.
"""

import inspect
import math
from typing import Any

from detpost.base import options as kinds
from detpost.ops.stage import Stage
from detpost.pipeline.config import ROLES
from detpost.pipeline.registry import STAGES, stage_class

Schema = dict[str, Any]


def config_schema() -> Schema:
    stages = [stage_class(name) for name in STAGES]
    with_options = {
        "type": "object",
        "properties": {stage.name: _of_stage(stage) for stage in stages},
        "additionalProperties": {"description": "A stage of another package."},
        "minProperties": 1,
        "maxProperties": 1,
    }
    by_name = {"type": "string", "examples": list(STAGES)}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A detpost config",
        "type": "object",
        "required": ["stages"],
        "additionalProperties": False,
        "properties": {
            "stages": {
                "description": "They run in order, and each one's result feeds the next.",
                "type": "array",
                "minItems": 1,
                "items": {"anyOf": [with_options, by_name]},
            },
            "inputs": {
                "description": "For an input of a stage, the name of its array in the file.",
                "type": ["object", "null"],
                "additionalProperties": {"type": "string"},
            },
            "extras": {
                "description": "What becomes of an array that no stage reads.",
                "type": ["object", "null"],
                "additionalProperties": {"enum": list(ROLES)},
            },
        },
    }


def _of_stage(stage: type[Stage]) -> Schema:
    """No option is marked as required, since a flag may supply it."""
    properties = {name: _of_option(option) for name, option in stage.options.items()}
    return {
        "description": inspect.cleandoc(stage.__doc__ or ""),
        "type": ["object", "null"],
        "properties": properties | {alias: properties[n] for alias, n in stage.aliases.items()},
        "additionalProperties": False,
    }


def _of_option(option: kinds.Option) -> Schema:
    schema = _of_kind(option.kind)
    if option.nullable:
        schema = {"anyOf": [schema, {"type": "null"}]}
    if option.default is not kinds.REQUIRED:
        schema["default"] = option.default
    return {"description": option.help, **schema}


def _of_kind(kind: kinds.Kind) -> Schema:
    match kind:
        case kinds.Flag():
            return {"type": "boolean"}
        case kinds.Text():
            return {"type": "string"}
        case kinds.Choice():
            return {"enum": list(kind.choices)}
        case kinds.Integer():
            return {"type": "integer"} | ({"minimum": kind.low} if kind.low > -(2**63) else {})
        case kinds.Number():
            ends = {
                "exclusiveMinimum" if kind.above else "minimum": kind.low,
                "exclusiveMaximum" if kind.below else "maximum": kind.high,
            }
            return {"type": "number", **{key: x for key, x in ends.items() if math.isfinite(x)}}
        case kinds.ListOf():
            lengths = [{"minItems": length, "maxItems": length} for length in kind.lengths]
            schema = {"type": "array", "items": _of_kind(kind.item)}
            return schema | {"anyOf": lengths} if lengths else schema
        case kinds.MapOf():
            return {"type": "object", "additionalProperties": _of_kind(kind.item)}
        case kinds.Either():
            return {"anyOf": [_of_kind(each) for each in kind.kinds]}
    return {}
