import json

import numpy as np
import pytest
from commandline import invoke
from labelled import detections, instances, posed
from PIL import Image

from detpost import InputError
from detpost.detections.masks import from_bitmaps
from detpost.plot.draw import STATUSES, Drawing

TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE, IGNORED = (colour for _, colour in STATUSES.values())
GREY = (90, 90, 90)


def pixel(picture, x, y):
    return Image.open(picture).convert("RGB").getpixel((x, y))


@pytest.fixture
def photographs(tmp_path):
    (tmp_path / "photographs").mkdir()
    Image.new("RGB", (400, 300), GREY).save(tmp_path / "photographs" / "007.png")
    return tmp_path / "photographs"


def test_hits_misses_and_false_alarms(photographs, tmp_path):
    boxes = [[x, 100, x + 60, 200] for x in (20, 120, 220, 320)]
    objects = [(7, 1, boxes[0], {}), (7, 1, boxes[2], {}), (7, 1, boxes[3], {"iscrowd": 1})]
    (tmp_path / "gt.json").write_text(json.dumps(instances(objects, [7, 8], [1])))
    rows = [(7, 1, 0.9, boxes[0]), (7, 1, 0.8, boxes[1]), (7, 1, 0.1, boxes[2])]
    detections(rows).save(tmp_path / "found.npz")
    flags = ["--gt", tmp_path / "gt.json", "--images", photographs, "--score-threshold", 0.5]
    invoke("draw", tmp_path / "found.npz", *flags, "-o", f"{tmp_path}/out/")
    seen = [pixel(tmp_path / "out" / "7.png", x, 150) for x in (20, 120, 220, 320, 50)]
    assert seen == [TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE, IGNORED, GREY]


def test_rotated_boxes_turn_clockwise():
    result = detections([(1, 0, 1, [200, 200, 200, 20, 45])], image_shape=np.array([[400, 400]]))
    picture = Drawing(result, tags=False).picture(0)
    blank = picture.getpixel((0, 0))
    assert picture.size == (400, 400)
    assert picture.getpixel((270, 270)) != blank == picture.getpixel((270, 130))


def test_unit_boxes_cover_the_photograph():
    result = detections([(1, 0, 1, [0.25, 0.1, 0.5, 0.9])], space="unit")
    picture = Drawing(result).picture(0, Image.new("RGB", (400, 300), GREY))
    assert picture.getpixel((100, 150)) != GREY == picture.getpixel((150, 150))


@pytest.mark.parametrize(
    "box", [[5e5, 4e6, 5e5 + 9, 4e6 + 9], [0, 0, 1e30, 1], [0, np.nan, 1, np.inf], [3, 3, 3, 3]]
)
def test_odd_boxes_fit_on_a_sheet(box):
    assert 400 <= max(Drawing(detections([(1, -5, 1, box)])).picture(0).size) <= 4096


def test_a_pose_is_a_projected_box(tmp_path):
    posed([(1, 1, 1, [1, 0, 0, 0, 0, 0, 1.1])]).save(tmp_path / "found.npz")
    camera = np.array([[500, 0, 320], [0, 500, 240], [0, 0, 1.0]])
    np.savez(tmp_path / "camera.npz", intrinsics=camera, extents=[[0, 0, 0], [0.4, 0.2, 0.2]])
    arguments = ["draw", tmp_path / "found.npz", "-o", tmp_path / "a.png"]
    assert "--with" in invoke(*arguments, status=1).stderr
    invoke(*arguments, "--with", tmp_path / "camera.npz")
    # The near face is 1 m away and the far one 1.2 m: their sides are 100 and 83 px off centre.
    near, between, far = (pixel(tmp_path / "a.png", 320 + dx, 240) for dx in (100, 92, 83))
    assert near == far != between


def test_vote_maps_are_brightest_at_the_objects(sample_data, tmp_path):
    scene, result = sample_data / "poses.npz", tmp_path / "found.npz"
    invoke("poses", scene, "-o", result)
    with np.load(result) as found:
        x, y = found["boxes"][0].reshape(2, 2).mean(axis=0).astype(int).tolist()
    invoke("draw", result, "--votes", scene, "--limit", 1, "--no-tags", "-o", tmp_path / "a.png")
    assert sum(pixel(tmp_path / "a.png", x + 6, y + 3)) > 3 * sum(pixel(tmp_path / "a.png", 1, 1))


def test_ids_stay_inside_the_folder_and_many_make_one_sheet(tmp_path):
    detections([(name, 0, 1, [1, 1, 9, 9]) for name in ("../up", "48/1")]).save(tmp_path / "a.npz")
    invoke("draw", tmp_path / "a.npz", "-o", f"{tmp_path}/out/")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "%2E.%2Fup.png",
        "48%2F1.png",
    ]
    invoke("draw", tmp_path / "a.npz", "-o", tmp_path / "sheet.jpg")
    width, height = Image.open(tmp_path / "sheet.jpg").size
    assert width > 2 * height


def test_mistakes_leave_the_photographs_alone(photographs, tmp_path):
    before = (photographs / "007.png").read_bytes()
    arguments = ["draw", tmp_path / "a.npz", "--images", photographs, "-o"]
    detections([("007", 0, 1, [1, 1, 9, 9])]).save(tmp_path / "a.npz")
    assert "would replace" in invoke(*arguments, photographs, status=2).stderr
    assert ".png" in invoke(*arguments, tmp_path / "a.txt", status=2).stderr
    detections([(7, 0, 1, [1, 1, 9, 9])], space="network").save(tmp_path / "a.npz")
    assert "rescale" in invoke(*arguments, tmp_path / "a.png", status=1).stderr
    detections([(8, 0, 1, [1, 1, 9, 9])]).save(tmp_path / "a.npz")
    assert "007.png" in invoke(*arguments, tmp_path / "a.png", status=1).stderr
    assert (photographs / "007.png").read_bytes() == before


def test_masks_are_tinted_and_sure_keypoints_dotted():
    bitmap = np.zeros((1, 400, 400), bool)
    bitmap[0, 100:150, 200:300] = True
    keypoints = np.float32([[[50, 300, 0.9], [90, 300, 0.1]]])
    more = {"image_shape": np.array([[400, 400]]), "masks": from_bitmaps(bitmap)}
    result = detections([(1, 0, 1, [10, 10, 390, 390])], keypoints=keypoints, **more)
    picture = Drawing(result, tags=False).picture(0)
    marked = [
        picture.getpixel(at) != picture.getpixel((0, 0))
        for at in [(250, 125), (125, 250), (50, 300), (90, 300)]
    ]
    assert marked == [True, False, True, False]


def test_a_bop_folder_gives_cameras_photographs_and_outlines(tmp_path):
    scene = tmp_path / "set" / "test" / "000048"
    (scene / "rgb").mkdir(parents=True)
    Image.new("RGB", (640, 480), GREY).save(scene / "rgb" / "000007.png")
    frames = {str(n): {"cam_K": [1000, 0, x, 0, 1000, 240, 0, 0, 1]} for n, x in ((1, 0), (7, 300))}
    (scene / "scene_camera.json").write_text(json.dumps(frames))
    steps = range(-100, 101, 5)
    corner = [f"{x} {y} 0" for x in steps for y in steps if x <= 0 or y <= 0]  # an L, in mm
    header = ["ply", "format ascii 1.0", f"element vertex {len(corner)}"]
    header += [*(f"property float {axis}" for axis in "xyz"), "end_header"]
    (tmp_path / "set" / "models").mkdir()
    (tmp_path / "set" / "models" / "obj_000003.ply").write_text("\n".join(header + corner) + "\n")
    posed([("48/7", 3, 1, [1, 0, 0, 0, 0, 0, 1])]).save(tmp_path / "found.npz")
    arguments = ["draw", tmp_path / "found.npz", "--no-tags", "--cameras"]
    for cameras in ([tmp_path / "set"], [scene / "scene_camera.json", "--images", scene / "rgb"]):
        invoke(*arguments, *cameras, "-o", tmp_path / "a.png")
        places = (200, 240), (300, 300), (250, 200), (350, 290)  # two sides, inside, the notch
        assert [pixel(tmp_path / "a.png", *at) != GREY for at in places] == [
            True,
            True,
            False,
            False,
        ]
    assert (
        "would replace"
        in invoke(*arguments, scene, "-o", scene / "rgb" / "000007.png", status=2).stderr
    )
    posed([("48/8", 3, 1, [1, 0, 0, 0, 0, 0, 1])]).save(tmp_path / "found.npz")
    assert "48/8" in invoke(*arguments, scene, "-o", tmp_path / "a.png", status=1).stderr


def test_3d_boxes_are_seen_from_above(tmp_path, photographs):
    ahead_left = detections([(7, 0, 1, [40, 20, 0, 16, 2, 2, np.pi / 4])])
    picture = np.asarray(Drawing(ahead_left, tags=False).picture(0)).astype(int)
    y, x = np.nonzero(np.ptp(picture, axis=2) > 60)
    assert x.max() < picture.shape[1] / 2 and y.max() < picture.shape[0] / 2
    assert np.corrcoef(x, y)[0, 1] > 0.9  # It points up and to the left.
    with pytest.raises(InputError, match="Leave out --images"):
        Drawing(ahead_left, on_photographs=True)

    car = "Car 0 0 0 20 100 80 200 1.5 1.6 4 1 1.5 20 0"
    for folder, text in {
        "truth": f"{car}\nDontCare -1 -1 -10 0 0 9 9 -1 -1 -1 -1000 -1000 -1000 -10",
        "found": f"{car} 0.9",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "007.txt").write_text(text + "\n")
    arguments = ["draw", tmp_path / "found", "--gt", tmp_path / "truth", "-o", tmp_path / "a.png"]
    invoke(*arguments, "--images", photographs)
    assert pixel(tmp_path / "a.png", 20, 150) == TRUE_POSITIVE
    invoke(*arguments, "--no-tags")
    assert (np.asarray(Image.open(tmp_path / "a.png"))[:200] == TRUE_POSITIVE).all(axis=2).any()


def test_an_unknown_size_is_the_photographs():
    result = detections([(1, 0, 1, [20, 20, 90, 90])], image_shape=np.zeros((1, 2)))
    picture = Drawing(result).picture(0, Image.new("RGB", (400, 300), GREY))
    assert (picture.size, picture.getpixel((200, 200))) == ((400, 300), GREY)
