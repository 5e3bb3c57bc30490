"""Damaged label sets, models and images are used or refused in one line."""

import io
import json
import random
import warnings

import numpy as np
import pytest
from damage import damaged
from labelled import posed
from made_truth import FILES, NAMES, SIZES, perfect, ply
from PIL import Image, TiffImagePlugin

from detpost import DetpostError, DetpostWarning, georeference
from detpost.evaluate import evaluate, read_classes, read_models, read_truth
from detpost.formats import read_detections, read_images, write_detections
from detpost.formats.text import records
from detpost.formats.text.shapes import with_masks

SHAPES = """<annotations><image name="a.png" width="400" height="300">
<mask label="o" rle="0, 3, 1, 2" left="7" top="4" width="3" height="2" group_id="1"/>
<polygon label="o" points="1,1;9,1;5,8" group_id="1"/>
<ellipse label="e" cx="9" cy="9" rx="3" ry="2"/></image></annotations>"""
VIDEO = """<annotations><meta><task><stop_frame>2</stop_frame><original_size><width>400</width>
<height>300</height></original_size></task></meta><track id="4" label="ship">
<box frame="1" outside="0" rotation="30" xtl="1" ytl="2" xbr="30" ybr="40"/>
</track></annotations>"""
OUTLINES = [
    {"label": "a", "shape_type": "polygon", "points": [[1, 1], [9, 1], [5, 8]], "group_id": 1},
    {"label": "b", "shape_type": "circle", "points": [[20, 20], [25, 20]]},
    {"label": "c", "shape_type": "point", "points": [[4, 4]], "group_id": 1},
]
POSE = {"obj_id": 1, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_m2c": [0, 0, 900]}


def picture(pixels, format, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def geotiff():
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[33550], tags[33922] = (0.5, 0.5, 0.0), (0.0, 0.0, 0.0, 5e5, 4e6, 0.0)
    tags[34735] = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)
    return picture(np.zeros((2, 2), "u1"), "tiff", tiffinfo=tags)


def mesh():
    start, faces = ply(None).replace(b"face 0", b"face 3"), "3 0 1 2\n4 0 2 6 4\n3 7 3 1\n"
    return start + faces.encode()


def bop_data_set():
    symmetries = {
        "symmetries_discrete": [np.diag([-1, -1, 1, 1]).ravel().tolist()],
        "symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}],
    }
    documents = {
        "models_eval/models_info": {"1": {"diameter": 173.2, **symmetries}},
        "test/000001/scene_gt": {"1": [POSE] * 2},
        "test/000001/scene_gt_info": {"1": [{"visib_fract": 0.9}] * 2},
        "test/000001/scene_camera": {
            "1": {"cam_K": [90, 0, 9, 0, 90, 7, 0, 0, 1], "depth_scale": 1}
        },
        "test_targets_bop19": [{"scene_id": 1, "im_id": 1, "obj_id": 1, "inst_count": 1}],
    }
    return {f"{name}.json": json.dumps(each) for name, each in documents.items()} | {
        "models_eval/obj_000001.ply": mesh(),
        "test/000001/depth/000001.png": picture(np.full((14, 18), 850, "u2"), "png"),
    }


def boxes(path):
    evaluate(perfect(class_names=NAMES, image_shape=SIZES), read_truth(path.parent)).to_dict()


def converted(path):
    detections = read_detections(path)
    detections = with_masks(detections.replace(image_shape=SIZES[[0] * detections.image_count]))
    name = "kitti" if "alpha" in detections.row_extras else "yolo"
    write_detections(records.forget(detections), path.with_name("out"), name)


def poses(path):
    evaluate(posed([(1, 1, 1, [1, 0, 0, 0, 0, 0, 1])]), read_truth(path)).to_dict()


def bop(path):
    root = next(folder for folder in path.parents if (folder / "models_eval").exists())
    estimate = posed([("1/1", 1, 1, [1, 0, 0, 0, 0, 0, 0.91])])
    evaluate(estimate, read_truth(root), metric="bop").to_dict()


def kitti(path):
    evaluate(read_detections(path.parent.parent / "results"), read_truth(path.parent)).to_dict()


def sized(path):
    read_images(path.parent)


def placed(path):
    georeference(perfect(), rasters=str(path))


CAR = "Car 0.1 1 -1.3 41 17 92 83 1.5 1.6 3.9 -2.7 1.7 18.3 0.4"
BOP = bop_data_set()
# The first file of each case is damaged.
CASES = {kind: (files, boxes) for kind, files in FILES.items()} | {
    "bop": ({"scene_gt.json": json.dumps({"1": [POSE]})}, poses),
    "polygons": (
        {"a.txt": "0 0.1 0.1 0.5 0.1 0.6 0.5 0.3 0.7 0.1 0.4 0.9\n1 0.5 0.5 0.2 0.2 0.8"},
        converted,
    ),
    "keypoints": ({"a.txt": "0 0.5 0.5 0.4 0.4 0.45 0.45 2 0 0 0 0.6 0.6 1\n" * 2}, converted),
    **{f"bop {name}": ({name: data} | BOP, bop) for name, data in BOP.items()},
    "kitti": ({"a.txt": f"{CAR}\n" * 2}, converted),
    "kitti truth": ({"truth/a.txt": f"{CAR}\n" * 2, "results/a.txt": f"{CAR} 0.9"}, kitti),
    "cvat shapes": ({"a.xml": SHAPES}, converted),
    "cvat video": ({"a.xml": VIDEO}, converted),
    "labelme shapes": (
        {"a.json": json.dumps({"shapes": OUTLINES, "imageHeight": 300, "imageWidth": 400})},
        converted,
    ),
    "png": ({"a.png": picture(np.zeros((3, 4), "u1"), "png")}, sized),
    "jpeg": ({"a.jpg": picture(np.zeros((3, 4), "u1"), "jpeg", exif=turned())}, sized),
    "geotiff": ({"a.tif": geotiff()}, placed),
    "world file": ({"a.tfw": "0.5\n0\n0\n-0.5\n500000\n4000000\n"}, placed),
    "data.yaml": (
        {
            "data.yaml": "val: [.]\nkpt_shape: [1, 3]\nnames: {0: a}",
            "a.txt": "0 .5 .5 .2 .2 .5 .5 2",
        },
        read_truth,
    ),
    "text ply": ({"1.ply": ply(None)}, read_models),
    "binary ply": ({"1.ply": ply("<")}, read_models),
    "xyz": ({"1.xyz": "0 0 0.1\n0.1 0 0\n"}, read_models),
    "names": ({"data.yaml": "names:\n  0: ship\n  1: plane\n"}, read_classes),
}


@pytest.mark.parametrize("kind", CASES)
def test_only_our_own_errors_come_out(kind, tmp_path, seeds):
    files, use = CASES[kind]
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    path = tmp_path / next(iter(files))
    whole, refused = path.read_bytes(), 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DetpostWarning)
        warnings.filterwarnings("ignore", category=UserWarning, module="PIL")  # of damaged EXIF
        use(path)
        for rng in map(random.Random, seeds(60)):
            cut = whole[: rng.randrange(len(whole))]
            path.write_bytes(damaged(whole, rng) if rng.random() < 0.9 else cut)
            try:
                use(path)
            except DetpostError as error:
                assert "\n" not in str(error)
                refused += 1
    assert refused
