"""From the names that arrays have in a file to the names that stages read."""

import re
from collections.abc import Container, Mapping, Sequence

from detpost.base.arrays import Array, as_array, to_numpy
from detpost.base.errors import ConfigError, InputError
from detpost.base.options import suggest
from detpost.ops.stage import Head, Stage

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

    def wanted(name: str) -> bool:
        return name in DESCRIPTIONS or any(stage.reads(name) for stage in stages)

    def renamed(source: str, target: str) -> dict[str, str]:
        """With its pyramid levels, and with the scale and zero point of a quantised array."""
        family = rf"{re.escape(source)}(_\d+)?(_scale|_zero_point)?"
        pairs = {target + n[len(source) :]: n for n in present if re.fullmatch(family, n)}
        return {new: old for new, old in pairs.items() if wanted(new)}

    names: dict[str, str] = {}
    for target, source in mapped.items():
        pairs = renamed(source, target)
        if not pairs:
            raise InputError(
                f"the config maps {target} to '{source}', and there is no such array. "
                f"{suggest(source, present)}"
            )
        names.update(pairs)
    for alias, target in ALIASES.items():
        for new, old in renamed(alias, target).items() if alias in " ".join(present) else ():
            if new not in present and old not in names.values():
                names.setdefault(new, old)
    taken = set(names.values())
    names = {**{name: name for name in present if name not in taken}, **names}

    others = [name for name in own if names.get(name) == name]
    others = [name for name in others if name not in (*DESCRIPTIONS, *MODEL_ARRAYS)]
    needed = stages[0].required
    if len(needed) == len(others) == 1 and needed[0] not in names and not wanted(others[0]):
        names[needed[0]] = names.pop(others[0])
    return names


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
