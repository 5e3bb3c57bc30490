"""data.yaml, which describes a YOLO data set: its classes, its keypoints and its splits."""

from typing import Any, NamedTuple

from detpost.base import limits
from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.text import decode_text, read_bytes
from detpost.formats.catalog import data_file_near

SPLITS = ("val", "valid", "test", "train", "minival")
_MAX_LABEL = 2**20


class DataSet(NamedTuple):
    names: list[str] | None
    """Indexed by label, with "" in any gap."""
    keypoint_shape: tuple[int, int] | None
    splits: dict[str, list[str]]
    """For each, its folders of photographs or files that list them, in the order of SPLITS."""
    root: str
    """What the splits are relative to, as the file states it."""


def read_data_set(path: FilePath) -> DataSet:
    """Errors do not name the file."""
    fields = _mapping(_compose(decode_text(read_bytes(path, limits.CONFIG_BYTES))))
    if "stages" in fields:
        raise InputError("it is a config, not an input. Pass it with --config.")
    if not fields.keys() & {"names", "kpt_shape", *SPLITS}:
        raise InputError("it has neither 'names' nor 'val', as a YOLO data set has.")
    keypoints = _texts(fields.get("kpt_shape"))
    if keypoints and not (
        len(keypoints) == 2 and _is_count(keypoints[0]) and keypoints[1] in ("2", "3")
    ):
        raise _error(fields["kpt_shape"], "kpt_shape is the number of keypoints, then 2 or 3.")
    return DataSet(
        _names(fields["names"]) if "names" in fields else None,
        (int(keypoints[0]), int(keypoints[1])) if keypoints else None,
        {split: entries for split in SPLITS if (entries := _texts(fields.get(split)))},
        "".join(_texts(fields.get("path"))),
    )


def data_set_of(labels: FilePath) -> DataSet | None:
    """The one that a folder of labels belongs to."""
    if path := data_file_near(labels):
        try:
            with reading(path):
                return read_data_set(path)
        except InputError as error:
            warn(f"{error} The labels are read without it.")
    return None


def _compose(text: str) -> Any:
    """Nodes, whose values are as they were typed: the class `no` is not False."""
    import yaml

    try:
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError("it is not YAML, or is nested too deeply.") from None


def _mapping(node: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in node.value if node and node.id == "mapping" else ():
        if _text(key) in fields:
            raise _error(key, f"the key {key.value} occurs twice.")
        fields[key.value] = value
    return fields


def _text(node: Any) -> str:
    if node.id != "scalar":
        raise _error(node, "a name or a path was expected, not a list or mapping.")
    return str(node.value)


def _texts(node: Any) -> list[str]:
    if node is None or node.tag.endswith(":null"):
        return []
    return list(map(_text, node.value if node.id == "sequence" else [node]))


def _names(node: Any) -> list[str] | None:
    if node.id == "sequence" or node.tag.endswith(":null"):
        return _texts(node) or None
    fields = _mapping(node)
    if not fields or not all(key == "0" or _is_count(key) for key in fields):
        raise _error(node, "names must be a list, or a mapping from labels to names.")
    names = {int(key): _text(value) for key, value in fields.items()}
    return [names.get(label, "") for label in range(max(names) + 1)]


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 9 and 0 < int(text) < _MAX_LABEL


def _error(node: Any, problem: str) -> InputError:
    return InputError(f"line {node.start_mark.line + 1}: {problem}")
