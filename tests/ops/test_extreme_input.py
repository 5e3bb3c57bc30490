"""One case of each kind that the operators' fuzzer can make, and calls in a forked process."""

import subprocess
import sys
from pathlib import Path

import hough_scenes
import made_boxes
import numpy as np
import pytest

import detpost
from detpost import InputError

pytestmark = pytest.mark.filterwarnings("error")

F = np.float32
VAST = 2**40
BOXES, SCORES = made_boxes.crowd(5)
SIGNALLING_NAN = np.uint32(0x7F800001).view(F)
TABLE = np.zeros((1, 12, 1), F), np.zeros((1, 12, 4), F), None, [16, 16]
GENERATED = {"anchor_sizes": [8], "strides": [8], "input_hw": [16, 16]}


def empty(*shape):
    return np.zeros(shape, F)


REFUSED = {
    "different lengths": lambda: detpost.nms([[0, 0, 1, 1], [2]]),
    "rows of different": lambda: detpost.merge_tiles(detpost.suppress(BOXES), [[1, 2], [3]]),
    "real numbers": lambda: detpost.iou(BOXES.astype(float), BOXES.astype(complex)),
    "2\\^26 images": lambda: detpost.suppress(empty(VAST, 0, 4)),
    "B at most 2\\^26": lambda: detpost.hough(
        **{**hough_scenes.blank(0, 0), "label_map": empty(2**30, 0, 0)}
    ),
    "2\\^31 classes": lambda: detpost.ssd(empty(0, VAST, 1), empty(0, 4), empty(1, 4)),
    "2\\^31 scores": lambda: detpost.proposals(
        empty(0, 3, 1, VAST), empty(0, 12, 1, VAST), None, [16, 16], **GENERATED
    ),
    "true and false": lambda: detpost.proposals(*TABLE[:3], [True, True], **GENERATED),
    "levels should have": lambda: detpost.proposals(*TABLE, **GENERATED | {"strides": [5e-324]}),
    "whole numbers": lambda: detpost.nms(BOXES, labels=np.full(5, SIGNALLING_NAN)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    with pytest.raises(InputError, match=message):
        REFUSED[message]()


def test_a_vast_grid_without_cells_has_no_proposals(device):
    maps = empty(1, 3, 0, VAST), empty(1, 12, 0, VAST)
    assert len(detpost.proposals(*maps, None, [16, 16], **GENERATED, device=device)) == 0


def test_conversions_do_not_warn(device):
    wide = BOXES.astype(np.longdouble)
    wide[0] = np.finfo(np.longdouble).max * np.array([-1, -1, 1, 1])
    assert detpost.iou(wide, wide, device=device)[0, 1] == 0
    assert detpost.nms(wide[1:], wide[:4, 0], device=device).size
    assert detpost.iou(np.full((1, 4), SIGNALLING_NAN), np.ones((1, 4)), device=device) == 0
    usual = detpost.proposals(*TABLE, **GENERATED, device=device)
    halves = GENERATED | {"input_hw": np.float16([16, 16])}
    assert detpost.proposals(*TABLE, **halves, device=device).boxes.tolist() == usual.boxes.tolist()
    needles = detpost.proposals(*TABLE, **GENERATED, anchor_ratios=[5e-324] * 3, device=device)
    assert len(needles) == 0


FORKING = """
import os, signal, sys, threading
import hough_scenes, made_heads, detpost

def work():
    boxes = detpost.ssd(*heads, device=sys.argv[1])
    poses = detpost.hough(**scene, min_pixels=5, device=sys.argv[1])
    return boxes.boxes.tobytes() + poses.poses.tobytes()

def keep_busy():
    while sys.argv[1] == "cpu" and not done.is_set():
        work()

heads, scene = made_heads.ssd(3000, 5, images=4), hough_scenes.crowded(0)
detpost.set_threads(4)
expected, done = work(), threading.Event()
(busy := threading.Thread(target=keep_busy)).start()
for _ in range(5):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            print("same" if work() == expected else "different", flush=True)
        except detpost.DeviceError as error:
            print(error, flush=True)
        os._exit(0)
    print("status", os.waitpid(child, 0)[1], flush=True)
done.set()
busy.join()
"""


def after_fork(device):
    """What five children say. On the CPU, another thread is amid calls at each fork."""
    program = (
        f"import sys; sys.path.append({str(Path(__file__).parents[1] / 'support')!r})" + FORKING
    )
    done = subprocess.run([sys.executable, "-c", program, device], capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert lines[1::2] == ["status 0"] * 5, done.stdout + done.stderr
    return lines[::2]


def test_calls_work_after_a_fork():
    assert after_fork("cpu") == ["same"] * 5


def test_gpu_calls_work_or_fail_clearly_after_a_fork(gpu):
    assert all(said == "same" or "forked" in said for said in after_fork(gpu))
