"""`detpost proposals` as a numpy.load and torchvision script: OUTPUT_FOLDER INPUT...

Prints the seconds for each file.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder

CODER = BoxCoder((1.0, 1.0, 1.0, 1.0))


def process(path: Path, output: Path) -> None:
    with np.load(path) as file:
        arrays = {name: torch.from_numpy(file[name]) for name in file}
    scores, top = arrays["scores"][0].permute(1, 2, 0).flatten().topk(6000)
    deltas = arrays["deltas"][0].permute(1, 2, 0).reshape(-1, 4)[top]
    boxes = CODER.decode_single(deltas, arrays["anchors"].reshape(-1, 4)[top])
    boxes = ops.clip_boxes_to_image(boxes, arrays["im_shape"][0].tolist())
    large = ops.remove_small_boxes(boxes, 1)
    keep = large[ops.nms(boxes[large], scores[large], 0.7)[:1000]]
    np.savez(output / path.name, boxes=boxes[keep], scores=scores[keep], source_index=top[keep])


if __name__ == "__main__":
    output, *paths = map(Path, sys.argv[1:])
    process(paths[0], output)
    start = time.perf_counter()
    for path in paths:
        process(path, output)
    print((time.perf_counter() - start) / len(paths))
