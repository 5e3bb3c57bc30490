"""3D NMS beside rotated NMS of the same footprints."""

import tarfile
from functools import partial

import click
import numpy as np

import detpost
from benchmarks import inputs
from benchmarks.timing import placed, side_by_side

FOOTPRINT = [0, 1, 3, 4, 6]


def check_kitti_pairs(settings, scratch):
    """Needs kitti/kitti.tar.xz and kitti/pair_iou_hxb.csv, shapely's IoUs, in --data."""
    if settings.data is None or not (archive := settings.data / "kitti/kitti.tar.xz").exists():
        return
    with tarfile.open(archive) as files:
        files.extractall(scratch, filter="data")
    table = np.loadtxt(archive.with_name("pair_iou_hxb.csv"), delimiter=",", skiprows=1)
    sides = []
    for column, folder in ((1, "label_2"), (2, "hxb")):
        lines = detpost.read(scratch / "kitti" / folder)
        frames = lines.image_ids.astype(int)[lines.image_index]
        order = np.lexsort((lines.source_index, frames))
        first = np.searchsorted(frames[order], table[:, 0])
        sides.append(lines.boxes[order[first + table[:, column].astype(int)]])
    for column, compare in ((3, "footprint"), (4, "volume")):
        options = {"paired": True, "box_format": "box3d", "compare": compare}
        for device in settings.devices:
            ious = detpost.iou(*sides, device=device, **options)
            assert ious.tobytes() == detpost.iou(*sides, device="cpu", **options).tobytes()
            error = np.abs(ious - table[:, column]).max()
            assert error <= 1e-4, f"IoU by {compare} is off by {error} on {device}"
            click.echo(
                f"{len(table):,} KITTI pairs by {compare}, {device}: within {error:.1e}", err=True
            )


def crowd(data, count):
    """The rotated crowd, standing on a ground plane with simulated heights."""
    arrays = inputs.rotated_crowd(data, count)
    x, y, length, width, degrees = arrays["boxes"].T
    z, height = np.random.default_rng(0).normal([[0.8], [1.6]], 0.1, (2, len(x)))
    boxes = np.column_stack([x, y, z, length, width, height, np.radians(degrees)])
    return {"boxes": np.float32(boxes), "scores": arrays["scores"]}


def nms(settings, scratch):
    check_kitti_pairs(settings, scratch)
    for device in settings.devices:
        for count, threshold in ((1000, 0.1), (None, 0.1), (None, 0.5), (None, 0.7)):
            solids = crowd(settings.data, count)
            flat = {**solids, "boxes": np.ascontiguousarray(solids["boxes"][:, FOOTPRINT])}
            run = partial(detpost.nms, iou_threshold=threshold)
            calls = {
                compare: partial(run, **placed(solids, device), box_format="box3d", compare=compare)
                for compare in ("volume", "footprint")
            }
            calls["rotated"] = partial(
                run, **placed(flat, device), box_format="rotated", angle="cw_radians"
            )
            assert calls["footprint"]().tolist() == calls["rotated"]().tolist()
            on_host = run(**solids, box_format="box3d", device="cpu")
            assert calls["volume"]().tolist() == on_host.tolist(), "the devices disagree"
            times = side_by_side(calls, device)
            for compare in ("volume", "footprint"):
                name = f"3D NMS by {compare}, {len(flat['boxes']):,} boxes at {threshold}, {device}"
                yield name, times[compare] / 1000, "rotated NMS", times["rotated"] / 1000
