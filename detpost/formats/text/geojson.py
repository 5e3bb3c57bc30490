"""GeoJSON: a polygon for each detection, with the fields of JSON Lines as its properties."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import counted, listing
from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.detections.concatenation import empty_result
from detpost.detections.fields import SPACES
from detpost.detections.geometry import need_boxes, to_quads
from detpost.formats.text import jsonl, records, rows
from detpost.formats.text.cells import Cells
from detpost.formats.text.columns import Columns
from detpost.formats.text.field_names import known_key
from detpost.formats.text.fields import Fields
from detpost.formats.text.json_records import object_texts, source_of
from detpost.formats.text.json_table import Objects, inner_objects, parse_document
from detpost.formats.text.numbers import NumberReader, shown

CRS = "crs"
"""The image extra that names the coordinate system, as in EPSG:32633."""

_LONGITUDE_FIRST = "urn:ogc:def:crs:OGC:1.3:CRS84"
_DEPTHS = {"Polygon": 1, "MultiPolygon": 2}


def parse(data: bytes, name: str, angle: str | None, columns: Columns | None = None) -> Detections:
    document = parse_document(data, "features")
    features = document.get("features") if isinstance(document, dict) else None
    if not isinstance(features, Objects):
        raise InputError('it has no list of "features", as a FeatureCollection has.')
    if not len(features.spans):
        return empty_result()
    properties = inner_objects(features, "properties")
    properties = columns.renamed(properties) if columns else properties
    # The geometry decides, since a map's editor changes only that.
    cells = {
        f"row.{n}" if known_key(n) in ("box", "box_format") else n: c for n, c in properties.items()
    }
    cells["box"] = _boxes(features, name).tolist()
    fields = Fields(cells, NumberReader(features.where), is_json=True, angle=None)
    detections = fields.detections(name)
    fields.warn_of_unknown(detections, name)
    if system := _system_of(document):
        detections.image_extras[CRS] = np.full(detections.image_count, system)
    texts = records.Excerpts(features.data, features.spans)
    return records.attach(detections, source_of(fields, "geojson", columns), texts)


def _boxes(features: Objects, name: str) -> Array:
    """Upright if all are, and otherwise quads."""
    quads, others = [], 0
    geometries: Cells = features.columns.get("geometry") or [None]
    for row, geometry in enumerate(geometries):
        quad = None
        with suppress(KeyError, TypeError, ValueError, IndexError, OverflowError):
            parts = geometry["coordinates"]
            rings = [part[0] for part in (parts if _DEPTHS[geometry["type"]] == 2 else [parts])]
            points = [(float(x), float(y)) for ring in rings for x, y, *_ in ring]
            if len(rings) == 1 and (len(points) == 4 + (points[0] == points[-1])):
                quad = points[:4]
            else:
                (left, *_, right), (low, *_, high) = map(sorted, zip(*points, strict=True))
                quad, others = [(left, low), (right, low), (right, high), (left, high)], others + 1
        if quad is None:
            raise InputError(
                f"{features.where(row)}: geometry must be a Polygon, got {shown(geometry)}."
            )
        quads.append(quad)
    corners = np.array(quads)
    low, high = corners.min(axis=1), corners.max(axis=1)
    with np.errstate(all="ignore"):
        edges = np.roll(corners, -1, axis=1) - corners
        turns = _cross(edges, np.roll(edges, -1, axis=1))
    concave = (turns > 0).any(axis=1) & (turns < 0).any(axis=1)
    corners[concave] = to_quads(np.hstack([low, high])[concave]).reshape(-1, 4, 2)
    if others := others + int(concave.sum()):
        warn(
            f"each polygon that is no convex quadrilateral is read as its enclosing box "
            f"({others:,} of {counted(len(quads), 'feature')}).",
            name,
        )
    upright = (edges == 0).any(axis=2).all(axis=1) | concave
    return np.hstack([low, high]) if upright.all() else corners.reshape(-1, 8)


def _cross(first: Array, second: Array) -> Array:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _system_of(document: dict[str, Any]) -> str:
    try:
        name = str(document["crs"]["properties"]["name"])
    except (KeyError, TypeError):
        return ""
    code = re.fullmatch(r"urn:ogc:def:crs:EPSG:[\d.]*:(\d+)", name)
    return f"EPSG:{code[1]}" if code else "EPSG:4326" if name == _LONGITUDE_FIRST else name


def check(detections: Detections) -> None:
    need_boxes(detections, "GeoJSON", tuple(set(SPACES) - {"network", "unit"}))
    if not np.isfinite(detections.boxes).all():
        raise InputError("a box has a NaN or infinite coordinate, which GeoJSON cannot hold.")


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    """The name of the coordinate system comes last, when all parts have been seen."""
    systems: set[str] = set()
    in_pixels, separator = False, b"\n"
    file.write(b'{"type": "FeatureCollection", "features": [')
    for part in filter(len, parts):
        named = part.image_extras.get(CRS, np.full(part.image_count, ""))
        systems |= set(map(str, named[np.unique(part.image_index)].tolist()))
        in_pixels |= part.space == "image" and records.origin(part) != "geojson"
        extras = {name: array for name, array in part.image_extras.items() if name != CRS}
        for text in object_texts([part.replace(image_extras=extras)], _features, ",\n"):
            file.write(separator + text)
            separator = b",\n"
    if len(systems) > 1:
        names = listing(sorted(system or "none" for system in systems))
        raise InputError(f"GeoJSON has one coordinate system, and these images have {names}.")
    system = systems.pop() if systems else ""
    if in_pixels and not system:
        warn("the boxes are in pixels, which a map will take for longitude and latitude.")
    code = re.fullmatch(r"(?i)(?:EPSG:)?(\d+)", system)
    name = system if not code else f"urn:ogc:def:crs:EPSG::{code[1]}"
    member = {
        "type": "name",
        "properties": {"name": _LONGITUDE_FIRST if code and code[1] == "4326" else name},
    }
    file.write(encode_text("\n]" + f', "crs": {json.dumps(member)}' * bool(system) + "}\n"))


def _features(detections: Detections) -> bytes:
    """Rings are closed and run counter-clockwise with y up, as RFC 7946 asks."""
    corners = to_quads(detections.boxes).reshape(-1, 4, 2)
    with np.errstate(all="ignore"):
        clockwise = _cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]) < 0
    rings = np.where(
        clockwise[:, None, None], corners[:, [0, 3, 2, 1, 0]], corners[:, [0, 1, 2, 3, 0]]
    )
    kind = rows.Texts.constant('"Polygon"', len(rings))
    geometries = rows.json_lines({"type": kind, "coordinates": rows.Numbers(rings[:, None])})
    properties = rows.json_lines(jsonl.fields_of(detections.replace(boxes=None)))
    pairs = zip(geometries.split(b"\n")[:-1], properties.split(b"\n")[:-1], strict=True)
    return b"".join(
        b'{"type": "Feature", "geometry": %s, "properties": %s}\n' % pair for pair in pairs
    )
