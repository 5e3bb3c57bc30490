"""Running a head on inputs, on the chosen device and in as few calls as that device likes."""

import threading
import time
from collections.abc import Sequence

from detpost.base.errors import ConfigError, DeviceMemoryError, InputError
from detpost.batch.device_choice import CROSSOVER, DeviceChoice
from detpost.batch.joining import Batch, as_batch, detect_joined, detect_splitting
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Arrays, Head
from detpost.pipeline.pipeline import Bound

_GPU_TURN = threading.Lock()  # Two batches at once could each leave the other without memory.
_PROBE_SHARE = 16


def detect(head: Head, arrays: Arrays, choice: DeviceChoice) -> Detections:
    """One input."""
    if choice.undecided:
        size = _size(head, arrays)
        batch = as_batch(head, arrays) if size >= CROSSOVER.probe_bytes else None
        if batch is not None and batch.size >= _PROBE_SHARE:
            cut = batch.size // _PROBE_SHARE
            first = _timed(head, batch.images(0, cut).arrays, choice, cut / batch.size)
            rest = _placed(head, batch.images(cut, batch.size).arrays, choice, 1 - cut / batch.size)
            return concatenate([first, rest])
        if size >= CROSSOVER.whole_bytes and len(head.row_shape(arrays) or ()) == 1:
            choice.prefer_gpu()
    return _placed(head, arrays, choice, 1.0)


def detect_together(inputs: Sequence[Bound], device: str) -> dict[int, Detections]:
    """The results, by position, of those inputs that could share a call with others.

    A group that fails is left out, so that its inputs run alone and the bad one is named.
    """
    groups: list[tuple[Head, dict[int, Batch]]] = []
    for position, (arrays, head, _) in enumerate(inputs):
        try:
            batch = None if head is None else as_batch(head, arrays)
        except (InputError, ConfigError):
            continue
        if head is not None and batch is not None:
            candidates = (group for its_head, group in groups if its_head is head)
            fitting = (group for group in candidates if batch.fits(next(iter(group.values()))))
            if (group := next(fitting, None)) is None:
                groups.append((head, group := {}))
            group[position] = batch
    results: dict[int, Detections] = {}
    for head, group in groups:
        try:
            if len(group) > 1:
                with _GPU_TURN:
                    detections = detect_joined(head, list(group.values()), device)
                results.update(zip(group, detections, strict=True))
        except (InputError, ConfigError, DeviceMemoryError):
            continue
    return results


def _placed(head: Head, arrays: Arrays, choice: DeviceChoice, share: float) -> Detections:
    if choice.undecided:
        return _timed(head, arrays, choice, share)
    if choice.device != "cpu":
        try:
            with _GPU_TURN:
                return detect_splitting(head, arrays, choice.device)
        except DeviceMemoryError as error:
            if not choice.automatic:
                raise DeviceMemoryError(f"{error}. Free some, or pass --device cpu.") from None
            choice.device = "cpu"
    return head.detect(arrays, "cpu")


def _timed(head: Head, arrays: Arrays, choice: DeviceChoice, share: float) -> Detections:
    start = time.thread_time()
    detections = head.detect(arrays, "cpu")
    choice.observe(time.thread_time() - start, _size(head, arrays), share)
    return detections


def _size(head: Head, arrays: Arrays) -> int:
    return sum(array.nbytes for name, array in arrays.items() if head.reads(name))
