"""Recognising heads that have scores and deltas for each anchor or proposal."""

import math
from collections.abc import Iterator
from itertools import permutations

from detpost.base.arrays import Array
from detpost.inspect.clues import Match, are_corners, floats, is_named, likeliest, rows_of, within
from detpost.ops.stage import Arrays

_SUMMARIES = {
    "proposals": "a region proposal network",
    "retinanet": "a RetinaNet head",
    "fcos": "an FCOS head",
}
_Level = dict[str, str]
"""The array of each role in one feature map."""


def ssd(arrays: Arrays, known: Arrays) -> Match | None:
    arrays = floats(arrays)
    for name in _anchor_names(arrays):
        anchors = arrays[name]
        if anchors.ndim > 3 or not within(anchors, -2, 3):
            continue
        count = anchors.shape[-2]
        others = {n: a.shape for n, a in arrays.items() if n != name and n != "variances"}
        fitting = [n for n, s in others.items() if s[-1:] == (4 * count,) or s[-2:] == (count, 4)]
        deltas = likeliest(fitting, "deltas")
        fitting = [n for n, s in others.items() if n != deltas and len(s) > 1 and count in s[-2:]]
        if deltas and (scores := likeliest(fitting, "scores")):
            match = Match("ssd", "an SSD", {"scores": scores, "deltas": deltas, "anchors": name})
            match.guess_activation(arrays[scores], "softmax")
            if "variances" not in arrays:
                match.guess("variances are the usual ones.", variances=[0.1, 0.1, 0.2, 0.2])
            if not are_corners(anchors):
                match.guess(f"{name!r} looks like centres and sizes. Save it as corners.")
            return match
    return None


def box_head(arrays: Arrays, known: Arrays) -> Match | None:
    tables = {name: array for name, array in floats(arrays).items() if array.ndim in (2, 3)}
    corners = [name for name in tables if are_corners(tables[name])]
    proposals = likeliest([name for name in corners if not is_named(name, "anchors")], "proposals")
    if proposals is None:
        return None
    rows = tables.pop(proposals).shape[:-1]
    widths = {name: array.shape[-1] for name, array in tables.items() if array.shape[:-1] == rows}
    for scores, deltas in sorted(permutations(widths, 2), key=lambda p: is_named(p[0], "deltas")):
        classes, width = widths[scores], widths[deltas]
        shared = width == 4 and is_named(proposals, "proposals")
        if classes > 1 and (shared or width in (4 * classes, 4 * classes - 4)):
            inputs = {"proposals": proposals, "scores": scores, "deltas": deltas}
            match = Match("box_head", "the second stage of Faster R-CNN", inputs)
            match.guess_activation(tables[scores], "softmax")
            means = rows_of(tables[scores]).sum(axis=0)
            last = width == 4 * classes - 4 > 4 or means.argmax() == classes - 1
            place = "last" if last else "first"
            match.guess(f"the background is the {place} class.", background=place)
            match.guess("variances are the usual ones.", variances=[0.1, 0.1, 0.2, 0.2])
            return match
    return None


def pyramid(arrays: Arrays, known: Arrays) -> Match | None:
    arrays = floats(arrays)
    anchors = _anchor_names(arrays)
    outputs = {n: a for n, a in arrays.items() if n not in anchors and "variances" not in n}
    stored = [arrays[name] for name in anchors]
    levels = list(_levels(outputs, maps=True))
    if not levels and (anchors or any("deltas" in name for name in outputs)):
        levels = list(_levels(outputs, maps=False))
    if not levels:
        return None
    scores, deltas = arrays[levels[0]["scores"]], arrays[levels[0]["deltas"]]
    columns = stored[0].shape[-1] if stored else 4
    maps = not _is_table(deltas)
    per_cell = max(deltas.shape[-3] // columns, 1) if maps else 1
    classes = (
        scores.shape[-3] // per_cell if maps else scores.size * deltas.shape[-1] // deltas.size
    )
    stage = "fcos" if "centerness" in levels[0] else "proposals" if classes <= 2 else "retinanet"
    count = f" with {len(levels)} levels" * (len(levels) > 1)
    match = Match(stage, _SUMMARIES[stage] + count, {})
    for index, level in enumerate(levels):
        suffix = f"_{index}" * (len(levels) > 1)
        if len(anchors) == len(levels) > 1:
            level["anchors"] = sorted(anchors, key=lambda name: -arrays[name].size)[index]
        match.inputs.update({role + suffix: name for role, name in level.items()})
    if len(anchors) == 1:
        match.inputs["anchors"] = anchors[0]

    if stage == "proposals" and classes == 2:
        match.guess("each anchor has a background and a foreground logit.", activation="softmax")
    else:
        match.guess_activation(scores, "sigmoid")
    if stage == "proposals" and classes == 1:
        match.guess("pixel_offset is false; older code adds 1 to sizes.", pixel_offset=False)
    if not anchors and maps:
        _guess_anchors(match, known, [arrays[level["deltas"]] for level in levels], per_cell)
    return match


def _anchor_names(arrays: Arrays) -> list[str]:
    boxes = {n: a for n, a in arrays.items() if a.ndim >= 2 and a.shape[-1] in (4, 5)}
    named = [name for name in boxes if is_named(name, "anchors")]
    return named or [
        name
        for name, array in boxes.items()
        if array.size > 64 and are_corners(array) and name != "variances"
        if not is_named(name, "deltas") and not is_named(name, "proposals")
    ]


def _is_table(deltas: Array) -> bool:
    return bool(deltas.ndim == 2 or (deltas.ndim == 3 and deltas.shape[-1] in (4, 5)))


def _levels(outputs: Arrays, maps: bool) -> Iterator[_Level]:
    """Arrays over one grid, or with one number of rows, are a level. The finest comes first."""
    groups: dict[tuple[int, ...], dict[str, int]] = {}
    for name, array in outputs.items():
        if maps and array.ndim in (3, 4):
            groups.setdefault(array.shape[-2:], {})[name] = array.shape[-3]
        elif not maps and _is_table(array) and array.shape[-1] in (4, 5):
            rows = array.shape[:-1]
            same = {n: a for n, a in outputs.items() if rows in (a.shape, a.shape[:-1])}
            groups[rows] = {n: 1 if a.shape == rows else a.shape[-1] for n, a in same.items()}
    for grid in sorted(groups, key=math.prod, reverse=True):
        if level := _roles(groups[grid], outputs):
            yield level


def _roles(channels: dict[str, int], outputs: Arrays) -> _Level | None:
    pairs = [
        (scores, deltas, channels[deltas] // columns)
        for columns in (4, 5)
        for scores, deltas in permutations(channels, 2)
        if channels[deltas] % columns == 0
        if channels[scores] % (channels[deltas] // columns) == 0
    ]

    def implausibility(pair: tuple[str, str, int]) -> tuple[int, bool, float]:
        scores, deltas, anchors = pair
        named = is_named(scores, "scores") + is_named(deltas, "deltas")
        # With a third array, the narrow one is the centerness. Logits lie further below 0.
        narrow = channels[scores] == anchors
        values = rows_of(outputs[scores])
        return -named, narrow == (len(channels) > 2), values.mean() if values.size else 0

    if not pairs:
        return None
    scores, deltas, anchors = min(pairs, key=implausibility)
    level = {"scores": scores, "deltas": deltas}
    rest = [name for name in channels if name not in level.values() and channels[name] == anchors]
    if centerness := likeliest(rest, "centerness"):
        level["centerness"] = centerness
    return level


def _guess_anchors(match: Match, known: Arrays, deltas: list[Array], per_cell: int) -> None:
    """torchvision's usual anchors, of all that give this many to a cell."""
    first = 16 if len(deltas) == 1 else 4 if match.stage == "proposals" else 8
    widths = [array.shape[-1] for array in deltas]
    if "input_hw" in known and known["input_hw"].size and known["input_hw"].dtype.kind in "iuf":
        width = float(known["input_hw"].flat[-1])
        first = 2 ** round(math.log2(width / widths[0])) if widths[0] <= width < 2**31 else first
    strides = [first * 2 ** round(math.log2(widths[0] / width)) for width in widths]
    if "input_hw" not in known and "strides" not in known:
        match.guess("strides are the usual ones: no array gives them.", strides=strides)
    ratios = [0.5, 1.0, 2.0] if per_cell % 3 == 0 else [1.0]
    scales = per_cell // len(ratios)
    factor = {"fcos": 1, "retinanet": 4, "proposals": 8}[match.stage]
    sizes = [[int(factor * step * 2 ** (i / scales)) for i in range(scales)] for step in strides]
    if len(deltas) == 1 and scales > 1:
        sizes = [[512 >> i or 1 for i in range(scales)][::-1]]
    match.guess(
        "there are no anchors, so anchor_sizes and anchor_ratios are only the usual ones. Take "
        "them from the model, or supply its anchors with --with.",
        anchor_sizes=sizes,
        anchor_ratios=ratios,
    )
