"""Which head an input's arrays look like, and a config for them that owns up to its guesses."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from detpost.base.errors import DetpostError
from detpost.base.formatting import listing
from detpost.detections import is_result
from detpost.inspect import anchored, dense, direct, exports, finished, poses
from detpost.inspect.clues import Match
from detpost.ops.stage import Arrays
from detpost.pipeline.names import ALIASES, DESCRIPTIONS, stage_names
from detpost.pipeline.pipeline import Pipeline

# From the heads that need most to fit, to those that need least.
_RECOGNISERS = (
    poses.pixel_maps,
    direct.maps_of_boxes,
    exports.extended_rows,
    finished.counted_rows,
    finished.whole_rows,
    exports.centred_rows,
    anchored.ssd,
    dense.mobile_ssd,
    anchored.box_head,
    direct.detr,
    anchored.pyramid,
    dense.maps,
    exports.unit_rows,
    direct.decoded,
    direct.yolo,
)
_DESCRIBING = (*DESCRIPTIONS, "im_shape", "strides", "level_sizes", "category_ids")
_SHOWN = ("score_threshold", "pre_nms_top_n", "iou_threshold", "max_detections")
"""Options that a config spells out even at their defaults, because users tune them first."""


class Recognition(NamedTuple):
    stage: str
    summary: str
    config: dict[str, Any]
    guesses: list[str]
    detections: int | None
    """How many a trial run of the config gave."""
    problem: str | None
    """Or else why that run failed."""

    def to_yaml(self) -> str:
        notes = [f"Guess: {guess}" for guess in self.guesses]
        notes += [f"It does not run yet: {self.problem}"] if self.problem else []
        return config_text(self.config, [f"Made for what looks like {self.summary}.", *notes])


class _Dumper(yaml.SafeDumper):
    """A line for each option, as in the shipped configs, so that it is easy to edit."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, not any(type(i) is dict for i in sequence))

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def config_text(config: Mapping[str, Any], notes: Sequence[str]) -> str:
    """YAML, headed by the notes as comments."""
    lines = []
    for note in notes:
        plain = "".join(mark if mark.isprintable() else " " for mark in note)
        lines += textwrap.wrap(plain, 100, initial_indent="# ", subsequent_indent="#   ")
    text = yaml.dump(
        Pipeline.from_dict(config).to_dict(), Dumper=_Dumper, sort_keys=False, allow_unicode=True
    )
    return "\n".join([*lines, "", text])


def recognise(
    arrays: Arrays,
    common: Arrays | None = None,
    rescale: str | None = None,
    rejected: list[str] | None = None,
) -> Recognition | None:
    """None if the NumPy arrays fit no head. `rescale` is that stage's mode, if known.

    `rejected` gets a sentence for each head that they looked like, and that failed its trial.
    """
    known = {**(common or {}), **arrays}
    for match in _matches(known):
        config: dict[str, Any] = {"stages": [{match.stage: match.options}]}
        detections = problem = None
        if (misfit := _unread_outputs(match, arrays)) is None:
            try:
                if not is_result(known):
                    config = _config(match, arrays, known, rescale)
                detections = len(Pipeline.from_dict(config)(known, device="cpu"))
            except DetpostError as error:
                problem, misfit = str(error), _refusal(match, known)
        if misfit is None:
            stage, summary = match.stage, match.summary
            return Recognition(stage, summary, config, match.guesses, detections, problem)
        if rejected is not None:
            rejected.append(f"As {match.summary}: {misfit}")
    return None


def _matches(known: Arrays) -> Iterator[Match]:
    if is_result(known):
        yield Match("filter", "a finished result", {}, {"score_threshold": None})
        return
    numbers = {
        name: array
        for name, array in known.items()
        if array.dtype.kind in "iuf" and array.size and name not in _DESCRIBING
    }
    yield from filter(None, (recogniser(numbers, known) for recogniser in _RECOGNISERS))


def _unread_outputs(match: Match, arrays: Arrays) -> str | None:
    """A head is not the one if it leaves out arrays shaped like those that it reads.

    They would be further levels, or further parts of each row. Decoded rows may carry anything,
    and arrays under the stage's own names need no such proof.
    """
    if match.stage == "dense" or all(
        ALIASES.get(name, name) == role for role, name in match.inputs.items()
    ):
        return None
    large = {name: array.shape for name, array in arrays.items() if array.size > 64}
    read = [large[name] for name in match.inputs.values() if name in large]

    def is_alike(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
        if shape[:-1] == other[:-1]:
            return match.stage not in ("nms", "end_to_end")
        return len(shape) == len(other) and (shape[-1] == other[-1] or shape[1] == other[1])

    unread = [
        name
        for name, shape in large.items()
        if name not in (*match.inputs.values(), *_DESCRIBING, "variances", "depth_map")
        if len(shape) > 2 and any(is_alike(shape, other) for other in read)
    ]
    return f"that would leave {listing(unread, 4)} unread." if unread else None


def _refusal(match: Match, known: Arrays) -> str | None:
    """Why the head itself fails. None if it runs, or only lacks an array that can be supplied."""
    if is_result(known):
        return None
    try:
        bound = Pipeline([{match.stage: match.options}, *match.last], inputs=match.inputs).bind(
            known
        )
        present = {re.sub(r"_\d+$", "", name) for name in bound.arrays} | {*bound.arrays}
        if bound.head is not None and present.issuperset(bound.head.required):
            bound.head.detect(bound.arrays, "cpu")
    except DetpostError as error:
        return str(error)
    return None


def _config(match: Match, arrays: Arrays, known: Arrays, rescale: str | None) -> dict[str, Any]:
    (head,) = Pipeline([{match.stage: match.options}]).stages
    shown = {key: getattr(head, key) for key in _SHOWN if key in head.options}
    stages = [{match.stage: {**match.options, **shown}}]
    stages += [{name: {}} for name in match.after]
    stages += _rescale(match, match.space or getattr(head, "space", "image"), known, rescale)
    stages += match.last
    stages += _relabel(match, known)

    plain = stage_names(list(known), [], [head], {})
    inputs = {role: name for role, name in match.inputs.items() if plain.get(role) != name}
    if inputs:
        pairs = ", ".join(f"{name!r} is {role}" for role, name in inputs.items())
        match.guesses.insert(0, f"by their shapes and names, {pairs}.")
    config = {"inputs": inputs, "stages": stages}
    return {**config, "extras": _dropped(Pipeline.from_dict(config), arrays, known)}


def _rescale(match: Match, space: str, known: Arrays, mode: str | None) -> list[dict[str, Any]]:
    """Only where something speaks for one mode: a wrong one gives wrong boxes and no error."""
    if space not in ("unit", "network") and mode is None:
        return []
    if mode is None and "image_hw" in known:
        if space == "unit" and not match.letterboxed:
            mode, reason = "stretch", "boxes in 0..1 usually span the whole photograph"
        elif "ratio" in known:
            mode, reason = "letterbox_top_left", "a ratio is saved, and no offsets"
        elif any(ALIASES.get(name, name) == "image_shape" for name in known):
            mode, reason = "stretch", "image_shape is the resized photograph without padding"
        if mode is not None:
            match.guess(f"rescale's mode is {mode}: {reason}.")
    if mode is None:
        match.guess(
            "boxes stay in the frame of the network's input, since nothing shows how the "
            "photograph was fitted to it. Add a rescale stage before scoring them."
        )
    return [] if mode is None else [{"rescale": {"mode": mode}}]


def _relabel(match: Match, known: Arrays) -> list[dict[str, Any]]:
    keeps_labels = match.stage in ("proposals", "hough", "keypoint_voting", "pnp")
    if "category_ids" in known and not keeps_labels:
        match.guess("category_ids holds the data set's id of each class.")
        return [{"relabel": {"mapping": "category_ids"}}]
    if match.stage == "ssd" and known[match.inputs["scores"]].shape[-2] == 91:
        match.guess("with 91 classes, the class index is COCO's category id.")
        return [{"relabel": {"offset": 1}}]
    return []


def _dropped(pipeline: Pipeline, arrays: Arrays, known: Arrays) -> dict[str, str]:
    """The input's other arrays, unless it is plain that they follow its rows or its images."""
    bound = pipeline.bind(arrays, {n: array for n, array in known.items() if n not in arrays})
    try:
        rows = bound.head.row_shape(bound.arrays) if bound.head else None
    except DetpostError:
        rows = None  # the trial run reports it
    images = rows[0] if rows and len(rows) == 2 else 1

    def follows(shape: tuple[int, ...]) -> bool:
        by_row = rows is not None and shape[: len(rows)] == rows
        return by_row or (len(shape) <= 2 and shape[:1] in ((), (images,)))

    return {name: "drop" for name in bound.spare if not follows(bound.arrays[name].shape)}
