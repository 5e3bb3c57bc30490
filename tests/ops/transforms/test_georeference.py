import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from commandline import invoke
from labelled import detections
from PIL import Image, TiffImagePlugin

import detpost
from detpost import DetpostWarning, InputError

NORTH_UP = (0.5, 0, 500_000.25, 0, -0.5, 4_650_000.75)
TURNED = (0.3, 0.4, 500_000.25, 0.4, -0.3, 4_650_000.75)
BOX = [10, 20, 30, 60]


def corners(transform):
    a, b, c, d, e, f = transform
    return [
        [a * x + b * y + c, d * x + e * y + f] for x, y in [(10, 20), (30, 20), (30, 60), (10, 60)]
    ]


def write_tiff(path, transform, *, by_centres=False, keys=(1024, 0, 1, 1, 3072, 0, 1, 32633)):
    a, b, c, d, e, f = transform
    c, f = c + by_centres * (a + b) / 2, f + by_centres * (d + e) / 2
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    doubles = {33550: (a, -e, 0), 33922: (4, 2, 0, c + 4 * a, f + 2 * e, 0)}
    doubles = {34264: (a, b, 0, c, d, e, 0, f, *[0] * 7, 1)} if b else doubles
    for tag, values in doubles.items():
        tags[tag] = tuple(map(float, values))
    tags[34735] = (1, 1, 0, len(keys) // 4 + 1, *keys[:4], 1025, 0, 1, 1 + by_centres, *keys[4:])
    Image.new("L", (80, 80)).save(path, tiffinfo=tags)


@pytest.mark.parametrize("transform", [NORTH_UP, TURNED])
def test_every_source_of_a_transform_gives_the_same_corners(tmp_path, transform):
    a, b, c, d, e, f = transform
    write_tiff(tmp_path / "area.tif", transform)
    write_tiff(tmp_path / "point.TIF", transform, by_centres=True)
    Image.new("L", (80, 80)).save(tmp_path / "plain.tif")
    world = a, d, b, e, c + (a + b) / 2, f + (d + e) / 2
    (tmp_path / "plain.tfw").write_text("\r\n".join(map(str, world)) + "\r\n\r\n")
    given = detections([(name, 0, 1, BOX) for name in ("area", "plain", "point")])
    from_files = detpost.georeference(given, rasters=str(tmp_path))
    assert from_files.image_extras["crs"].tolist() == ["EPSG:32633", "", "EPSG:32633"]
    for moved in [
        from_files,
        detpost.georeference(given, rasters=str(tmp_path / "plain.tif")),
        detpost.georeference(given, np.array([transform] * 3)),
        detpost.Pipeline([{"georeference": {"transform": transform}}])(given),
    ]:
        np.testing.assert_allclose(moved.boxes.reshape(3, 4, 2), [corners(transform)] * 3, 0, 1e-8)


@pytest.mark.parametrize("transform", [NORTH_UP, TURNED])
def test_gdal_reads_the_merged_tiles_on_the_map(tmp_path, in_tmp_path, transform):
    pyogrio = pytest.importorskip("pyogrio")
    write_tiff(tmp_path / "P1.tif", transform)
    (tmp_path / "Task1_ship.txt").write_text("P1__1__8___16 0.9 2 4 22 4 22 44 2 44\n")
    (tmp_path / "map.yaml").write_text("stages: [merge_tiles, georeference: {rasters: .}]")
    assert (
        "warning" not in invoke("run", "-c", "map.yaml", "Task1_ship.txt", "-o", "a.geojson").stderr
    )
    facts, _, (polygon,), _ = pyogrio.raw.read("a.geojson")
    ring = np.frombuffer(polygon, "<f8", offset=13).reshape(5, 2)  # well-known binary
    assert facts["crs"] == "EPSG:32633"
    np.testing.assert_allclose(sorted(ring[:4].tolist()), sorted(corners(transform)), 0, 1e-8)
    (x1, y1), (x2, y2) = ring[1] - ring[0], ring[2] - ring[1]
    assert x1 * y2 - y1 * x2 > 0
    (tmp_path / "again.yaml").write_text("stages: [georeference: {rasters: P1.tif}]")
    assert "already" in invoke("run", "-c", "again.yaml", "a.geojson", status=1).stderr


def test_each_file_keeps_its_own_transform(tmp_path):
    for name, transform in {"a": NORTH_UP, "b": TURNED, "c": NORTH_UP}.items():
        np.savez(tmp_path / name, boxes=[BOX], scores=[1], transform=transform, crs="EPSG:32633")
    (tmp_path / "map.yaml").write_text("stages: [nms, georeference]")
    lines = invoke("run", "-c", tmp_path / "map.yaml", tmp_path / "*.npz").stdout.splitlines()
    boxes = [np.reshape(json.loads(line)["box"], (4, 2)) for line in lines]
    np.testing.assert_allclose(boxes, list(map(corners, (NORTH_UP, TURNED, NORTH_UP))), 0, 1e-8)


def test_rotated_boxes_and_keypoints_keep_their_precision():
    given = detections([(1, 0, 1, [20, 40, 40, 20, 90])], keypoints=np.float32([[[10, 20, 0.5]]]))
    moved = detpost.georeference(given, NORTH_UP)
    np.testing.assert_allclose(
        sorted(moved.boxes.reshape(4, 2).round(6).tolist()), sorted(corners(NORTH_UP)), 0, 1e-6
    )
    assert moved.row_extras["map_keypoints"].tolist() == [[[*corners(NORTH_UP)[0], 0.5]]]


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ((1024, 0, 1, 2, 2048, 0, 1, 4326), "EPSG:4326"),
        ((1024, 0, 1, 1, 2048, 0, 1, 4326, 3072, 0, 1, 32767), ""),
    ],
)
def test_a_projection_of_ones_own_is_not_named_after_its_datum(tmp_path, keys, name):
    write_tiff(tmp_path / "1.tif", NORTH_UP, keys=keys)
    moved = detpost.georeference(detections([(1, 0, 1, BOX)]), rasters=str(tmp_path))
    assert moved.image_extras["crs"].tolist() == [name]


def test_threads_that_read_rasters_leave_the_warning_filters_alone(tmp_path):
    write_tiff(tmp_path / "1.tif", NORTH_UP)
    given, before = detections([(1, 0, 1, BOX)]), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: detpost.georeference(given, rasters=str(tmp_path)), range(300)))
    assert warnings.filters == before


def test_mistakes(tmp_path):
    given = detections([(1, 0, 1, BOX)])
    for transform in ([500_000, 0.5, 0, 4_650_000, 0, -0.5], [1, 1, 0, 1, 1, 0], [np.nan] * 6):
        with pytest.raises(InputError, match="GetGeoTransform"):
            detpost.georeference(given, transform)
    with pytest.raises(InputError, match="rescale"):
        detpost.georeference(given.replace(space="network"), NORTH_UP)
    with pytest.raises(InputError, match="already"):
        detpost.georeference(detpost.georeference(given, NORTH_UP), NORTH_UP)
    with pytest.warns(DetpostWarning, match="too coarse"):
        detpost.georeference(given, np.float32(NORTH_UP))
    write_tiff(tmp_path / "2.tif", NORTH_UP)
    whole = (tmp_path / "2.tif").read_bytes()
    with pytest.warns(DetpostWarning, match="moves nothing"):
        detpost.georeference(given, rasters=str(tmp_path / "2.tif"), crs="EPSG:4326")
    with pytest.raises(InputError, match="world file for 1"):
        detpost.georeference(given, rasters=str(tmp_path))
    for name, data, message in [
        ("1.wld", b"1 0 0 -1 5", "six numbers"),
        ("1.tif", b"not a raster at all", "not a TIFF"),
        ("1.tif", whole[:150], "damaged"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            detpost.georeference(given, rasters=str(tmp_path))
