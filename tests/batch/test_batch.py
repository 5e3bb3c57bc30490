import json
import os
from pathlib import Path

import numpy as np
import pytest
from commandline import crowd, invoke, start, visible, write_crowds
from numpy.testing import assert_array_equal

import detpost
from detpost.batch.executors import chunks, in_order
from detpost.batch.inputs import expand_inputs
from detpost.detections.result_file import result_bytes


@pytest.fixture(autouse=True)
def inputs(in_tmp_path):
    return write_crowds(Path("in"), 12)


def merged(*arguments):
    invoke(*arguments, "-o", "merged.npz")
    return Path("merged.npz").read_bytes()


def test_every_way_to_name_the_inputs(inputs):
    Path("list.txt").write_text("# inputs\r\n\r\n" + "\r\n".join(map(str, inputs)), "utf-16")
    Path("in/beside.lst").write_text("\n".join(path.name for path in inputs))
    Path("in/.hidden.npz").write_text("not an input")
    expected = merged("nms", *inputs)
    assert detpost.load("merged.npz").image_ids.tolist() == [path.stem for path in inputs]
    for argument in ("in", "in/*.npz", "**/0*.npz", "@list.txt", "@in/beside.lst"):
        assert merged("nms", argument) == expected


def test_paths_with_spaces_brackets_and_other_scripts():
    names = ["a [1] б", "@写真"]  # noqa: RUF001
    for name in names:
        np.savez(name, **crowd(0))
    merged("nms", *(f"{name}.npz" for name in names))
    assert detpost.load("merged.npz").image_ids.tolist() == names


def test_folders_of_arrays_are_inputs():
    for image in ("x", "y"):
        Path("dumps", image).mkdir(parents=True)
        for name, array in crowd(0).items():
            np.save(Path("dumps", image, name), array)
    assert merged("nms", "dumps") == merged("nms", "dumps/x", "dumps/y/")
    assert detpost.load("merged.npz").image_ids.tolist() == ["x", "y"]


def test_one_process_threads_and_shards_give_the_same_bytes(device):
    expected = merged("nms", "in", "--threads", "1", "--device", "cpu")
    assert merged("nms", "in", "--threads", "3", "--device", device) == expected
    for folder, shards in {"from0/": range(5), "from1/": range(1, 6)}.items():
        for shard in shards:
            invoke("nms", "in", "-o", folder, "--shard", f"{shard}/5", "--device", device)
        assert merged("convert", folder) == expected


def test_one_image_files_give_what_the_whole_batch_gives(sample_data, device):
    whole = dict(np.load(sample_data / "yolox.npz"))
    Path("dump").mkdir()
    images = []
    for pred, number, (height, width) in zip(
        whole["pred"], whole["image_ids"].tolist(), whole["image_hw"].tolist(), strict=True
    ):
        np.savez(f"dump/run7_{number:012}", pred[None] if number % 2 else pred)
        images.append(
            {"id": number, "file_name": f"{number:012}.jpg", "height": height, "width": width}
        )
    Path("dump/images.json").write_text(json.dumps({"images": images}))
    flags = ["--images", "dump/images.json", "--id-pattern", r"_(\d+)", "--device", device]
    merged("run", "-c", "yolox_coco", "dump", *flags)
    found, expected = detpost.load("merged.npz"), detpost.Pipeline.from_yaml("yolox_coco")(whole)
    for name in ("image_ids", "image_index", "boxes", "scores", "labels", "source_index"):
        assert_array_equal(getattr(found, name), getattr(expected, name))


def test_with_supplies_what_the_files_lack(sample_data):
    arrays = dict(np.load(sample_data / "rpn.npz"))
    Path("rpn").mkdir()
    np.savez("rpn/anchors", anchors=arrays.pop("anchors"))
    np.savez("rpn/both", **arrays)
    expected = merged("proposals", sample_data / "rpn.npz")
    assert merged("proposals", "rpn", "--with", "rpn/anchors.npz") == expected


def test_several_images_in_a_file_without_ids():
    np.savez("two", **{name: np.stack([array] * 2) for name, array in crowd(0).items()})
    merged("nms", "two.npz")
    assert detpost.load("merged.npz").image_ids.tolist() == ["two/0", "two/1"]


def test_sizes_that_disagree_with_images_are_reported():
    Path("sizes.csv").write_text("file_name,width,height\nx.jpg,640,480\n")
    np.savez("x", **crowd(0), image_hw=[640, 480])
    assert "not height and width" in invoke("nms", "x.npz", "--images", "sizes.csv").stderr
    assert "not in --images" in invoke("nms", "in", "--images", "sizes.csv", status=1).stderr


def test_relabel_by_the_names_of_the_ground_truth():
    truth = {"images": [{"id": 0}], "categories": [{"id": 17, "name": "Cat"}]}
    Path("truth.json").write_text(json.dumps(truth))
    Path("c.yaml").write_text("stages: [nms, relabel: {mapping: names, class_names: [cat]}]")
    merged("run", "-c", "c.yaml", "in/000.npz", "--images", "truth.json")
    assert set(detpost.load("merged.npz").labels) == {17}


def test_a_gathering_stage_sees_every_input():
    for name, shift in (("a", 0), ("b", 2)):
        np.savez(name, boxes=[[shift, 0.0, 20 + shift, 20]], scores=[0.5], image_ids=[1])
    Path("c.yaml").write_text("stages: [fuse]")
    merged("run", "-c", "c.yaml", "a.npz", "b.npz")
    assert detpost.load("merged.npz").boxes.tolist() == [[1, 0, 21, 20]]
    invoke("run", "-c", "c.yaml", "a.npz", "b.npz", "-o", "out/", status=2)


def test_a_bad_file_fails_the_run_unless_told_to_keep_going(inputs):
    expected = merged("nms", *inputs[:3], *inputs[4:8], *inputs[9:])
    inputs[3].write_bytes(b"")
    np.savez(inputs[8], boxes=np.zeros(3))
    assert "003.npz" in invoke("nms", "in", "-o", "out.npz", status=1).stderr
    assert not Path("out.npz").exists()
    lines = invoke("nms", "in", "-o", "out.npz", "--keep-going", status=1).stderr.splitlines()
    assert "003.npz" in lines[0] and "008.npz" in lines[1] and lines[2].endswith("2 failed.")
    assert Path("out.npz").read_bytes() == expected
    invoke("nms", inputs[3], "-o", "out.npz", "--keep-going", status=1)
    assert Path("out.npz").read_bytes() == expected
    invoke("nms", "in", "-o", "out/", "--keep-going", status=1)
    assert len(visible(Path("out"))) == 10


def resumed(*flags):
    """The results that a resumed run writes anew."""
    for path in Path("out").glob("0*"):
        os.utime(path, (0, 0))
    invoke("nms", "in", "-o", "out/", "--resume", *flags)
    return sorted(path.stem for path in Path("out").glob("0*") if path.stat().st_mtime)


@pytest.mark.parametrize("format", ["npz", "csv"])
def test_resume_redoes_only_what_is_missing_damaged_or_stale(inputs, format):
    flags = ["--format", format]
    assert len(resumed(*flags)) == 12
    assert resumed(*flags, "--threads", "1", "--device", "cpu", "--eta", "1") == []
    Path(f"out/001.{format}").unlink()
    Path(f"out/002.{format}").write_bytes(Path(f"out/002.{format}").read_bytes()[:-9])
    times = inputs[3].stat()
    np.savez(inputs[3], **crowd(99))
    os.utime(inputs[3], ns=(times.st_atime_ns, times.st_mtime_ns))
    inputs[4].touch()
    assert resumed(*flags) == ["001", "002", "003"]
    assert len(resumed(*flags, "--iou-threshold", "0.1")) == 12
    assert len(resumed(*flags)) == 12


def test_resume_notices_other_common_arrays():
    np.savez("common", image_hw=[10, 20])
    invoke("nms", "in", "-o", "out/", "--with", "common.npz")
    assert resumed("--with", "common.npz") == []
    np.savez("common", image_hw=[10, 21])
    assert len(resumed("--with", "common.npz")) == 12


def test_resume_notices_a_raster_that_has_moved():
    Path("c.yaml").write_text("stages: [nms, georeference: {rasters: scene.tfw}]")

    def placed(east):
        Path("scene.tfw").write_text(f"1\n0\n0\n-1\n{east}\n0\n")
        said = invoke("run", "-c", "c.yaml", "in", "-o", "out/", "--resume").stderr
        return detpost.load("out/000.npz").boxes[0, 0], "12 skipped" in said

    x, _ = placed(100)
    assert placed(100) == (x, True)
    assert placed(600) == (pytest.approx(x + 500), False)


@pytest.mark.parametrize("source", ["set/data.yaml", "set", "set/labels/val"])
def test_resume_notices_the_other_files_of_a_data_set(source):
    Path("set/labels/val").mkdir(parents=True)

    def read(label, names):
        Path("set/labels/val/a.txt").write_text(f"{label} 0.5 0.5 0.2 0.2\n")
        Path("set/data.yaml").write_text(f"val: images/val\nnames: {names}")
        invoke("nms", source, "-o", "out/", "--resume")
        found = detpost.load(next(Path("out").glob("*.npz")))
        return found.class_names[found.labels].tolist()

    assert read(0, "[cat, dog]") == ["cat"]
    assert read(1, "[cat, dog]") == ["dog"]
    assert read(1, "[cat, fox]") == ["fox"]


def test_two_inputs_of_one_name_do_not_share_a_result():
    write_crowds(Path("other"), 1)
    assert "both be written" in invoke("nms", "in", "other", "-o", "out/", status=1).stderr


def test_reading_stays_a_bounded_way_ahead():
    class Done:
        def __init__(self, chunk):
            self.result = lambda: chunk
            submitted.extend(chunk)

    submitted, sources = [], expand_inputs([f"{n}.npz" for n in range(2000)])
    for taken, source in enumerate(in_order(Done, chunks(sources, 2), workers=2)):
        assert source is sources[taken]
        assert len(submitted) - taken <= 5 * 32
    assert taken == 1999


@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"image_ids": np.array(["写真"])},
        {"image_ids": np.array(["a"], "U9")},
        {"image_ids": np.array([3], np.int32)},
        {"class_names": np.array(["", "cat"]), "space": "unit", "image_shape": np.ones((1, 2))},
        {"image_extras": {"z": np.array([True]), "a": np.array([b"x"], "S4")}},
        {"image_extras": {"z": np.array([""]), "a": np.ones((1, 3), np.float16)}},
        {"row_extras": {"b": np.arange(10).reshape(2, 5).T, "a": np.arange(5).astype(">i2")}},
        {"row_extras": {"b": np.arange(10).reshape(2, 5).T}},
        {"poses": np.ones((5, 7), np.float32), "has_rotation": True},
        {"poses": np.ones((5, 7), np.float32), "boxes": None},
    ],
)
def test_the_short_way_to_a_results_bytes(rows, changes):
    detections = detpost.suppress(**crowd(0), max_detections=5).replace(**changes).take(slice(rows))
    detections.save("saved.npz")
    assert result_bytes(detections) == Path("saved.npz").read_bytes()


@pytest.mark.parametrize("output", ["out.npz", "out/"])
def test_worker_processes_give_the_same_bytes_and_warnings(output):
    inputs = write_crowds(Path("in"), 100)
    np.savez(inputs[70], boxes=np.full((2, 4), np.nan))
    inputs[80].write_bytes(b"")
    invoke("nms", "in", "-o", "expected.npz", "--threads", "1", "--keep-going", status=1)
    with start("nms", "in", "-o", output, "--threads", "3", "--keep-going", "-q") as run:
        warning, error = run.communicate()[1].splitlines()
    assert run.returncode == 1
    assert "070.npz: boxes has 8 NaN" in warning
    assert "080.npz: the file is empty" in error
    assert merged("convert", output) == Path("expected.npz").read_bytes()
