"""GeoJSON, with GDAL as the independent reader."""

import json
import struct

import numpy as np
import pytest
from made_results import made_result

import detpost
from detpost import DetpostWarning, InputError
from detpost.detections.geometry import to_quads

pytestmark = pytest.mark.filterwarnings("error::detpost.DetpostWarning")
SQUARE = [[0, 0], [4, 0], [4, 2], [0, 2], [0, 0]]


def on_a_map(boxes, system="EPSG:32633"):
    extras = {"crs": np.array([system])}
    return made_result([7], [len(boxes)], boxes=boxes, space="unknown", image_extras=extras)


def collection(path, *geometries, properties=None):
    features = [{"type": "Feature", "properties": properties, "geometry": g} for g in geometries]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def polygon(ring):
    return {"type": "Polygon", "coordinates": [ring]}


@pytest.mark.parametrize("system", ["EPSG:32633", "EPSG:4326"])
@pytest.mark.parametrize(
    "box",
    [
        [500000.125, 4649776.25, 500010.5, 4649780.75],
        [500000.125, 4649776.25, 8, 3, 30],
        [0, 0, 1, 3, 4, 2, 3, -1],
        [3, -1, 4, 2, 1, 3, 0, 0],
    ],
)
def test_gdal_finds_the_corners_the_winding_and_the_system(tmp_path, box, system):
    gdal = pytest.importorskip("pyogrio.raw")
    detections = on_a_map(np.array([box], np.float64), system)
    detpost.write(detections, tmp_path / "a.geojson")
    about, _, (geometry,), values = gdal.read(tmp_path / "a.geojson")
    assert (about["crs"], about["geometry_type"]) == (system, "Polygon")
    assert values[list(about["fields"]).index("score")] == pytest.approx(detections.scores)
    ring = np.reshape(struct.unpack("<13x10d", geometry), (5, 2))  # After WKB's header.
    corners = sorted(to_quads(detections.boxes).reshape(4, 2).tolist())
    assert sorted(ring[:4].tolist()) == corners and ring[0].tolist() == ring[4].tolist()
    x, y = (ring - ring[0]).T
    assert (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() > 0

    back = detpost.read(tmp_path / "a.geojson")
    assert sorted(to_quads(back.boxes).reshape(4, 2).tolist()) == corners
    assert back.box_format == ("xyxy" if len(box) == 4 else "quad")
    assert (back.image_ids.tolist(), back.image_extras["crs"].tolist()) == ([7], [system])


def test_other_polygons_are_enclosed_and_filtered_unchanged(tmp_path):
    triangle, dart = [[0, 0], [6, 1], [2, 5], [0, 0]], [[0, 0], [4, 0], [1, 1], [0, 4], [0, 0]]
    parts = {"type": "MultiPolygon", "coordinates": [[SQUARE], [[[9, 9, 1], [8, 9, 1], [9, 8, 1]]]]}
    shapes = polygon(triangle), polygon(dart), parts, polygon(SQUARE)
    path = collection(tmp_path / "a.json", *shapes, properties={"class": "roof", "box": "a"})
    with pytest.warns(DetpostWarning, match="enclosing box .3 of 4 features"):
        detections = detpost.read(path)
    assert detections.boxes.tolist() == [[0, 0, 6, 5], [0, 0, 4, 4], [0, 0, 9, 9], [0, 0, 4, 2]]
    assert detections.label_names() == ["roof"] * 4
    detpost.write(detections.take([0, 2]), tmp_path / "b.geojson")
    features = json.loads(path.read_text())["features"]
    assert json.loads((tmp_path / "b.geojson").read_text())["features"] == features[::2]


@pytest.mark.parametrize(
    "geometry", [None, {"type": "Point", "coordinates": [1, 2]}, polygon([]), polygon([[1], [2]])]
)
def test_a_feature_without_a_polygon_is_named(tmp_path, geometry):
    with pytest.raises(InputError, match="record 2: geometry must be a Polygon"):
        detpost.read(collection(tmp_path / "a.geojson", polygon(SQUARE), geometry))


def test_what_a_map_would_misplace(tmp_path):
    with pytest.warns(DetpostWarning, match="in pixels"):
        detpost.write(made_result(), tmp_path / "a.geojson")
    boxes = np.array([[0, 0, 1, 1.0]])
    other = on_a_map(boxes, "EPSG:3857").replace(image_ids=np.array([8]))
    both = detpost.detections.concatenate([on_a_map(boxes), other])
    with pytest.raises(InputError, match="one coordinate system"):
        detpost.write(both, tmp_path / "b.geojson")
    assert not (tmp_path / "b.geojson").exists()
