"""JSON objects as detections and back: what COCO results and JSON Lines share."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.detections.concatenation import empty_result
from detpost.formats.text import records
from detpost.formats.text.columns import Columns
from detpost.formats.text.field_names import BOX_LISTS, COCO_FIELDS, has_geometry
from detpost.formats.text.fields import Fields, Sizes
from detpost.formats.text.json_table import Objects
from detpost.formats.text.numbers import NumberReader

_USUAL_FIELDS = {"image_id", "label", "score"}


def parse_objects(
    objects: Objects,
    format: str,
    file_name: str,
    angle: str | None,
    columns: Columns | None,
    sizes: Sizes | None = None,
) -> Detections:
    if not len(objects.spans):
        return empty_result()
    cells = columns.renamed(objects.columns) if columns else objects.columns
    cells = cells or {"": [""] * len(objects.spans)}
    fields = Fields(cells, NumberReader(objects.where), is_json=True, angle=angle)
    box = fields.first(*BOX_LISTS) or has_geometry(set(cells))
    is_coco = format == "coco" and "category_id" in fields.names and box in ("bbox", False)
    is_coco &= "box_format" not in fields.names
    detections = fields.detections(file_name, coco=is_coco, sizes=sizes)
    if not (columns and columns.order):
        fields.warn_of_unknown(detections, file_name)
    if format == "coco" and not is_coco and not fields.angle:
        # No output can use their text. Rotated ones are kept for their unit.
        return detections.ranked()
    source = source_of(fields, format, columns, is_coco)
    return records.attach(
        detections, source, records.Excerpts(objects.data, objects.spans[fields.kept])
    )


def source_of(
    fields: Fields, format: str, columns: Columns | None, is_coco: bool = False
) -> records.Source:
    layout = {*fields.layout, *([repr(columns)] if columns else [])}
    usual = layout == {*COCO_FIELDS} if is_coco else layout - {"box", "pose"} == _USUAL_FIELDS
    names_used = "" if usual else str(sorted(layout))
    return records.Source(format, names_used, fields.nameless, angle=fields.angle)


def object_texts(
    parts: Iterable[Detections],
    lines: Callable[[Detections], bytes],
    separator: str,
) -> Iterator[bytes]:
    """Runs of JSON objects, with `separator` between them. `lines` writes new ones, one a line."""
    for part in filter(len, records.in_runs(parts)):
        texts = records.original_texts(part)
        if not any(texts):
            yield lines(part)[:-1].replace(b"\n", separator.encode())
            continue
        if not all(texts):
            changed = np.flatnonzero([not text for text in texts])
            fresh = iter(lines(part.take(changed)).decode().split("\n"))
            texts = [text or next(fresh) for text in texts]
        joined = separator.join(texts)
        if separator == "\n" and joined.count("\n") >= len(texts):  # As jq prints them.
            joined = "\n".join(re.sub(r"\n\s*", " ", text) for text in texts)
        yield encode_text(joined)


def json_numbers(text: str) -> str:
    """JSON has no NaN or infinity, but its readers round 1e999 to the latter."""
    return text.replace("nan", "null").replace("inf", "1e999")
