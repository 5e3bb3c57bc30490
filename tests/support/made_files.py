"""Small files in each format."""

import json
import struct

COCO = [
    '{"bbox":[0.10,0.2,0.7,1e1],"score":0.123456789012,"image_id":3,"category_id":1,"x":{"é":[1]}}',
    '{"image_id": 3, "category_id": 2, "bbox": [5, 5, 1, 1], "score": 0.1, "mask": "%s"}'
    % ("m" * 99),
    '{"image_id": 4, "category_id": 1, "bbox": [1, 1, 2, 2], "score": 0.5, "track": 7, "x": null}',
]
IDENTITY = "1 0 0 0 1.000 0 0 0 1"
# For each format: the start of a file, three records in rank order, and its end.
RECORD_FILES = {
    "a.json": ("[\n", [COCO[0] + ",\n", COCO[1] + ",\n", COCO[2]], "\n]\n"),
    "a.jsonl": ("", [f"{record}\n" for record in COCO], ""),
    "a.csv": (
        "Image;Conf;X;Y;W;H;Class;Note\n",
        ['007;0,90;1;2;3;4;cat;"a;b"\n', "007;0,5;1;2;3;4;dog;\n", "b;0,70;1,10;2;3;4;cat;c\n"],
        "",
    ),
    "a.txt": ("", [f"{i} 0.50 .5 0.1 0.30000 0.{9 - i}0\n" for i in range(3)], ""),
    "b.txt": ("", [f"P{i}  0.137858152390 10 10 20 10 20 20 10 20.00\n" for i in range(3)], ""),
    "bop.csv": (
        "scene_id,im_id,obj_id,score,R,t,time\n",
        [f"48,{i},2,0.999999999,{IDENTITY},1.10 2 3,0.50\n" for i in range(3)],
        "",
    ),
}


def safetensors(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
