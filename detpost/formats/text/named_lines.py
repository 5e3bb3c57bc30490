"""Lines whose columns are named by `--columns`, or by a header."""

from collections.abc import Sequence

import numpy as np

from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.detections.columns import text_array
from detpost.detections.concatenation import empty_result
from detpost.formats.text import records
from detpost.formats.text.cells import Cells
from detpost.formats.text.columns import Columns
from detpost.formats.text.field_names import has_geometry, own_name
from detpost.formats.text.fields import Fields
from detpost.formats.text.folders import image_id_of
from detpost.formats.text.lines import LARGEST_UNIT, Lines
from detpost.formats.text.numbers import NumberReader

FORMAT = "lines"
"""The origin of such rows. No writer takes their text for its own."""


def read(lines: Lines, columns: Columns, classes: Sequence[str] = ()) -> Detections:
    """Unless a column says otherwise, a file is an image, or else the one of `classes`."""
    image_ids = text_array([image_id_of(name) for name in lines.names])
    if not len(lines):
        return empty_result() if classes else empty_result().replace(image_ids=image_ids)
    width = lines.widths[0]
    for row in np.flatnonzero(lines.widths != width):
        raise lines.error(row, f"it has {lines.widths[row]} columns, and {lines.place(0)} {width}.")
    titles = min((each for each in lines.titles if len(each) == width), default=[""] * width)
    names = columns.names(list(titles))
    if not has_geometry(set(names)):
        raise InputError("--columns must name a box, such as x1,y1,x2,y2 or cx,cy,w,h.")
    cells: dict[str, Cells] = {name: lines.cells(n) for n, name in enumerate(names) if name}
    if classes and not set(map(own_name, cells)) & {"label", "class_name"}:
        cells["label"] = [classes[index] for index in lines.file_index.tolist()]
    fields = Fields(cells, NumberReader(lines.place), is_json=False, angle=columns.angle)
    detections = fields.detections(lines.names[0])
    if fields.nameless:
        if classes and len(lines.names) > 1:
            raise InputError("each file is a class, so --columns must name the image.")
        detections = detections.replace(
            image_ids=image_ids,
            image_index=lines.file_index,
            image_shape=None,
            source_index=lines.rows_in_file(),
            image_extras={},
        )
    if detections.space == "unknown" and detections.box_format in ("xyxy", "quad"):
        is_unit = np.median(np.abs(detections.boxes).max(axis=1)) <= LARGEST_UNIT
        detections.space = "unit" if is_unit else "unknown"
    return records.attach(detections, records.Source(FORMAT, angle=fields.angle), lines.texts)
