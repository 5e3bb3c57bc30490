"""From the names that arrays have in a file to the names that stages read."""

import re
from collections.abc import Container, Mapping, Sequence

from detpost.base.arrays import Array, as_array, to_numpy
from detpost.base.errors import ConfigError, InputError
from detpost.base.options import suggest
from detpost.ops.stage import FACTOR_SUFFIXES, Arrays, Head, Stage

ALIASES = {
    "cls_prob": "scores",
    "bbox_deltas": "deltas",
    "loc_pred": "deltas",
    "im_shape": "image_shape",
    "label": "label_map",
    "vertex": "vertex_map",
    "meta_data": "intrinsics",
}

DESCRIPTIONS = (
    "image_ids",
    "image_shape",
    "image_hw",
    "input_hw",
    "ratio",
    "class_names",
    "space",
    "box_format",
)
"""Arrays that describe the input, and that the pipeline reads whatever its stages are."""

MODEL_ARRAYS = ("strides", "anchors", "variances", "extents", "category_ids", "category_names")
"""Arrays that belong to the model: no extras, even where their length equals the batch's."""

_LOOKALIKES = {
    "scores": "score|conf|confidence|prob|probability|probabilities",
    "labels": "label|class|classe|cls|class_id|category|categories|category_id",
}


def first_reader(first: Stage) -> Head:
    """The stage that reads raw arrays. Before a step, that is an `nms` that suppresses nothing."""
    if isinstance(first, Head):
        return first
    from detpost.ops.suppression.nms import Nms

    shared = {key: value for key, value in first.given.items() if key in ("box_format", "angle")}
    return Nms(iou_threshold=None, **shared)


def with_stated_format(head: Head, stated: Array) -> Head:
    """Plain boxes may come with a `box_format` of their own. The stage's option wins."""
    if "box_format" not in head.options or head.given.get("box_format") is not None:
        return head
    word = " ".join(map(str, to_numpy(stated).astype(str).flat))
    try:
        return type(head)(**{**head.given, "box_format": word})
    except ConfigError as error:
        raise InputError(f"the array box_format is wrong: {error}") from None


def stage_names(
    own: Sequence[str], common: Sequence[str], stages: Sequence[Stage], mapped: Mapping[str, str]
) -> dict[str, str]:
    """For each name under which the stages get an array, the name that the input has for it.

    `stages` begins with the one that reads raw arrays. `mapped` is the config's `inputs`.
    """
    present = [*own, *(name for name in common if name not in own)]
    for target, source in mapped.items():
        if not _family(source, target, present, stages):
            raise InputError(
                f"the config maps {target} to '{source}', and there is no such array. "
                f"{suggest(source, present)}"
            )
    names = renamed(present, stages, mapped)
    others = [name for name in own if names.get(name) == name]
    others = [name for name in others if name not in (*DESCRIPTIONS, *MODEL_ARRAYS)]
    needed = stages[0].required
    if (
        len(needed) == len(others) == 1
        and needed[0] not in names
        and not _wanted(others[0], stages)
    ):
        names[needed[0]] = names.pop(others[0])
    return names


def renamed(
    present: Sequence[str], stages: Sequence[Stage], mapped: Mapping[str, str]
) -> dict[str, str]:
    """New names to old ones, by those of `mapped` and of the aliases that are present."""
    names: dict[str, str] = {}
    for target, source in mapped.items():
        names.update(_family(source, target, present, stages))
    listed = " ".join(present)
    for alias, target in ALIASES.items():
        if alias in listed:
            for new, old in _family(alias, target, present, stages).items():
                if new not in present and old not in names.values():
                    names.setdefault(new, old)
    # The scale and zero point of an array that a mapping displaces are not the new one's.
    displaced = [new for new, old in names.items() if new != old and new in present]
    gone = {*names.values(), *(n + end for n in displaced for end in FACTOR_SUFFIXES)}
    return {**{name: name for name in present if name not in gone}, **names}


def picked(names: Mapping[str, str], own: Arrays, common: Arrays) -> dict[str, Array]:
    """The arrays under their new names."""
    arrays = {new: own[old] if old in own else common[old] for new, old in names.items()}
    if names.get("intrinsics") == "meta_data":
        arrays["intrinsics"] = camera_matrices(arrays["intrinsics"])
    return arrays


def _family(
    source: str, target: str, present: Sequence[str], stages: Sequence[Stage]
) -> dict[str, str]:
    """An array is renamed with its pyramid levels, its scale and its zero point."""
    family = rf"{re.escape(source)}(_\d+)?({'|'.join(FACTOR_SUFFIXES)})?"
    pairs = {target + name[len(source) :]: name for name in present if re.fullmatch(family, name)}
    return {new: old for new, old in pairs.items() if _wanted(new, stages)}


def _wanted(name: str, stages: Sequence[Stage]) -> bool:
    return name in DESCRIPTIONS or any(stage.reads(name) for stage in stages)


def lookalikes(head: Head, spare: Sequence[str], present: Container[str]) -> list[str]:
    """A sentence for each spare array that is named much like an input that is absent."""
    return [
        f"there is no array '{wanted}', and '{name}' is only carried along. If it holds the "
        f"{wanted}, pass --set inputs.{wanted}={name}; if not, --set extras.{name}=row."
        for wanted, words in _LOOKALIKES.items()
        if wanted in head.inputs and wanted not in present
        for name in spare
        if re.fullmatch(rf"((pred|det|detection)_)?({words})s?", name.lower())
    ]


def camera_matrices(meta_data: Array) -> Array:
    """PoseCNN's meta_data begins, for each image, with the 3 × 3 camera matrix."""
    meta_data = as_array(meta_data)
    if tuple(meta_data.shape[-2:]) == (3, 3):
        return meta_data
    if meta_data.ndim == 0 or meta_data.shape[-1] < 9:
        raise InputError(
            "meta_data must hold at least 9 values for each image, the camera matrix row by row; "
            f"got shape {tuple(meta_data.shape)}."
        )
    return meta_data[..., :9].reshape((3, 3) if meta_data.ndim == 1 else (-1, 3, 3))
