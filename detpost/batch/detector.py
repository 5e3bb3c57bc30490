"""Running a head on the chosen device, on halves of its batch if the whole does not fit."""

import threading
import time
from contextlib import nullcontext

from detpost.base.errors import DeviceMemoryError
from detpost.batch.device_choice import CROSSOVER, DeviceChoice
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Arrays, Head

_GPU_TURN = threading.Lock()  # Two large inputs could each leave the other without memory.
_LARGE_BYTES = 64 << 20
_PROBE_SHARE = 16


def detect(head: Head, arrays: Arrays, choice: DeviceChoice) -> Detections:
    """One input. If it is large, a few of its images show which device suits the rest."""
    if choice.undecided:
        size = _size(head, arrays)
        images = _image_count(head, arrays) if size >= CROSSOVER.probe_bytes else 0
        if cut := images // _PROBE_SHARE:
            first = detect_placed(head, _images(head, arrays, 0, cut), choice, cut / images)
            rest = detect_placed(head, _images(head, arrays, cut, images), choice, 1 - cut / images)
            return concatenate([first, rest])
        if size >= CROSSOVER.whole_bytes and len(head.row_shape(arrays) or ()) == 1:
            choice.prefer_gpu()
    return detect_placed(head, arrays, choice, 1.0)


def detect_placed(head: Head, arrays: Arrays, choice: DeviceChoice, inputs: float) -> Detections:
    """`inputs` says how many of the run's inputs the arrays are."""
    if (device := choice.device) != "cpu":
        try:
            with _GPU_TURN if _size(head, arrays) > _LARGE_BYTES else nullcontext():
                return _detect_splitting(head, arrays, device)
        except DeviceMemoryError as error:
            if not choice.automatic:
                raise DeviceMemoryError(f"{error}. Free some, or pass --device cpu.") from None
            choice.devices = ["cpu"]
    if not choice.undecided:
        return head.detect(arrays, "cpu")
    start = time.thread_time()
    detections = head.detect(arrays, "cpu")
    choice.observe(time.thread_time() - start, _size(head, arrays), inputs)
    return detections


def _detect_splitting(head: Head, arrays: Arrays, device: str) -> Detections:
    try:
        return head.detect(arrays, device)
    except DeviceMemoryError:
        if (images := _image_count(head, arrays)) < 2:
            raise
    halves = _images(head, arrays, 0, images // 2), _images(head, arrays, images // 2, images)
    return concatenate([_detect_splitting(head, half, device) for half in halves])


def _image_count(head: Head, arrays: Arrays) -> int:
    """0 if the input cannot be split."""
    sizes = {len(arrays[name]) for name, batched in head.batch_axes(arrays).items() if batched}
    return sizes.pop() if len(sizes) == 1 else 0


def _images(head: Head, arrays: Arrays, start: int, stop: int) -> Arrays:
    """Ids are left out: the pipeline adds them."""
    axes = head.batch_axes(arrays)
    return {n: a[start:stop] if axes.get(n) else a for n, a in arrays.items() if head.reads(n)}


def _size(head: Head, arrays: Arrays) -> int:
    return sum(array.nbytes for name, array in arrays.items() if head.reads(name))
