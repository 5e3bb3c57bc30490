"""The same two images in each format of ground truth, and a model of a cube."""

import json

import numpy as np
from labelled import detections, instances

CUBE = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) * 0.05
SHIP, PLANE = [40, 30, 120, 90], [200, 150, 300, 225]
NAMES = np.array(["ship", "plane"])
SIZES = np.array([[300, 400]] * 2)


def voc(name, box, difficult=0):
    sides = "".join(
        f"<{n}>{v}</{n}>" for n, v in zip(["xmin", "ymin", "xmax", "ymax"], box, strict=True)
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotation>\n'
        "<size><width>400</width><height>300</height></size>\n"
        f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox>{sides}</bndbox>\n"
        "<part><name>bow</name><bndbox><xmin>1</xmin></bndbox></part></object></annotation>"
    )


def labelme(name, box):
    shape = {"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]], "flags": {}}
    return json.dumps({"shapes": [shape], "imageHeight": 300, "imageWidth": 400}, indent=1)


CVAT = """<annotations>
<image id="0" name="a.jpg" width="400" height="300">
<box label="ship" occluded="0" xtl="40" ytl="30" xbr="120" ybr="90"/></image>
<image id="1" name="b é.jpg" width="400" height="300">
<box label="plane" occluded="1" xtl="200" ytl="150" xbr="300" ybr="225"/></image>
</annotations>"""
COCO = instances([("a", 0, SHIP, {}), ("b é", 1, PLANE, {})], ["a", "b é"], [0, 1])
FILES = {
    "coco": {"instances.json": json.dumps(COCO, indent=1, ensure_ascii=False)},
    "voc": {"a.xml": voc("ship", SHIP), "b é.xml": voc("Plane", PLANE)},
    "yolo": {"a.txt": "0 0.2 0.2 0.2 0.2\n", "b é.txt": "\n1 0.625 0.625 0.25 0.25"},
    "oriented yolo": {
        "a.txt": "0 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3\n",
        "b é.txt": "1 0.5 0.5 0.75 0.5 0.75 0.75 0.5 0.75\n",
    },
    "cvat": {"annotations.xml": CVAT},
    "labelme": {"a.json": labelme("ship", SHIP), "b é.json": labelme("plane", PLANE)},
    "dota": {
        "a.txt": "imagesource:GoogleEarth\ngsd:0.1\n40 30 120 30 120 90 40 90 ship 0\n\n",
        "b é.txt": "200,0 150,0 300,0 150,0 300,0 225,0 200,0 225,0 plane",
    },
}


def perfect(**fields):
    return detections([("a", 0, 0.9, SHIP), ("b é", 1, 0.8, PLANE)], **fields)


def ply(order):
    kind = {None: "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = (
        f"ply\nformat {kind} 1.0\ncomment a cube\nelement vertex 8\nproperty uchar red\n"
        "property float x\nproperty float y\nproperty double z\n"
        "element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    )
    rows = [(10, *point) for point in (CUBE * 1000).tolist()]
    if order is None:
        return (header + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()
    return header.encode() + np.array(rows, f"u1,{order}f4,{order}f4,{order}f8").tobytes()
