"""Soft NMS, matrix NMS, fusion and tile merging."""

from functools import partial

import click
import numpy as np

import detpost
from benchmarks import inputs
from benchmarks.operators import arrays_of
from benchmarks.timing import milliseconds, placed
from detpost import backend

BOXES, BATCH, TILES = 8345, 32, 120


def as_two_models(array):
    """Even rows are the first model's, and odd rows the second's."""
    by_row = array.swapaxes(0, 1)
    return [by_row[start::2].swapaxes(0, 1) for start in (0, 1)]


def fuse(boxes, scores):
    return detpost.fuse(as_two_models(boxes), as_two_models(scores), weights=[2, 1])


METHODS = {
    "soft_nms, gaussian": detpost.soft_nms,
    "soft_nms, linear": partial(detpost.soft_nms, method="linear"),
    "soft_nms, 100 detections": partial(detpost.soft_nms, max_detections=100),
    "matrix_nms": detpost.matrix_nms,
    "fuse": fuse,
}


def opencv(boxes, scores, method="GAUSSIAN", top_k=0):
    import cv2

    cv2.setNumThreads(1)
    rectangles = np.int32(np.hstack([boxes[0, :, :2], boxes[0, :, 2:] - boxes[0, :, :2]]))
    options = top_k, 0.5, getattr(cv2.dnn, f"SOFT_NMSMETHOD_SOFTNMS_{method}")
    return lambda: cv2.dnn.softNMSBoxes(rectangles, scores[0], 0.001, 0.3, *options)[0]


def ensemble_boxes(boxes, scores):
    from ensemble_boxes import weighted_boxes_fusion

    unit = (boxes - boxes.min()) / 4096  # it takes only 0..1
    boxes, scores = ([model[0] for model in as_two_models(array)] for array in (unit, scores))
    labels = [np.zeros(len(model)) for model in scores]
    return lambda: weighted_boxes_fusion(boxes, scores, labels, weights=[2, 1])[1]


PEERS = {
    "soft_nms, gaussian": ("OpenCV", opencv),
    "soft_nms, linear": ("OpenCV", partial(opencv, method="LINEAR")),
    "soft_nms, 100 detections": ("OpenCV", partial(opencv, top_k=100)),
    "fuse": ("ensemble-boxes", ensemble_boxes),
}


def check_agreement(peer, ours, theirs):
    """Peers break ties and round in their own ways, which may change a few rows."""
    at = np.searchsorted(-np.ravel(theirs), -ours * (1 + 1e-5)).clip(max=len(theirs) - 1)
    found = np.isclose(np.ravel(theirs)[at], ours, rtol=2e-5, atol=0)
    assert found.sum() >= 0.99 * max(len(ours), len(theirs)), f"{peer} disagrees"


def beside_peers(settings):
    arrays = {name: array[None] for name, array in inputs.crowd(settings.data, BOXES).items()}
    click.echo("\n| One image, one thread | ms | Peer | ms | Ratio |\n|---|--:|---|--:|--:|")
    for name, call in METHODS.items():
        peer, prepare = PEERS.get(name, (None, None))
        given = {**arrays, "boxes": arrays["boxes"].round()} if peer == "OpenCV" else arrays
        ours, cells = milliseconds(partial(call, **given)), "| |"
        try:
            theirs = prepare and settings.allows(peer) and prepare(**given)
        except ImportError:
            theirs = None
        if theirs:
            check_agreement(peer, call(**given).scores, theirs())
            time = milliseconds(theirs)
            cells = f"{peer} | {time:.4g} | {time / ours:.0f}×"
        click.echo(f"| {name} | {ours:.4g} | {cells} |")


def large_workloads(data):
    """Each as a name, a function that readies the call on placed arrays, and those arrays."""

    def repeated(count):
        one = inputs.crowd(data, BOXES)
        return {name: np.repeat(array[None], count, 0) for name, array in one.items()}

    def merging(method, offsets, boxes, scores):
        tiles = detpost.suppress(boxes, scores, iou_threshold=None)
        return partial(detpost.merge_tiles, tiles, offsets, method=method, iou_threshold=0.4)

    for name, call in METHODS.items():
        yield f"{name}, {BATCH} images", partial(partial, call), repeated(BATCH)
    line, column = np.divmod(np.arange(TILES), 11)
    offsets = np.stack([column * 1400, line * 700], axis=1)  # the tiles overlap by about 200
    for method in ("suppress", "merge"):
        name = f"merge_tiles, {method}, {TILES * BOXES:,} boxes"
        yield name, partial(merging, method, offsets), repeated(TILES)
    one_image = {name: array[None] for name, array in inputs.tiled_crowd(data, 30).items()}
    for name in ("soft_nms, gaussian", "matrix_nms", "fuse"):
        yield f"{name}, one image of 250,350 boxes", partial(partial, METHODS[name]), one_image


def on_devices(data, devices, threads):
    click.echo(f"\n| ms | 1 thread | {threads} threads | GPU |\n|---|--:|--:|--:|")
    for name, ready, arrays in large_workloads(data):
        call, times = ready(**arrays), []
        expected = call()
        for count in (1, threads):
            backend.set_threads(count)
            idle = count > expected.image_count == 1  # threads go across images
            times.append(
                "" if idle or "cpu" not in devices else f"{milliseconds(call, seconds=0.2):.4g}"
            )
        if "cuda" in devices:
            call = ready(**placed(arrays, "cuda"))
            for ours, plain in zip(arrays_of(call()), arrays_of(expected), strict=True):
                assert ours.tobytes() == plain.tobytes(), "the devices disagree"
            times.append(f"{milliseconds(call, 'cuda', seconds=0.2):.4g}")
        click.echo(f"| {name} | {' | '.join([*times, ''][:3])} |")


def run(settings):
    threads = backend.get_threads()
    backend.set_threads(1)
    if "cpu" in settings.devices:
        beside_peers(settings)
    on_devices(settings.data, settings.devices, threads)
