"""A folder of parts is one complete run of one config, or a merge says how it is not."""

import os
from pathlib import Path

import numpy as np
import pytest
from commandline import crowd, invoke, start, visible, write_crowds

import detpost


@pytest.fixture(autouse=True)
def inputs(in_tmp_path):
    return write_crowds(Path("in"), 4)


def shard(index, *flags, folder="in"):
    return invoke("nms", folder, "-o", "parts/", "--shard", f"{index}/2", *flags)


def flaws(*parts):
    """What a merge warns of. With --strict, it fails on the first and writes nothing."""
    parts = parts or ["parts"]
    said = invoke("convert", *parts, "-o", "all.npz").stderr
    strict = invoke("convert", *parts, "-o", "strict.npz", "--strict", status=int(bool(said)))
    assert strict.stderr.removeprefix("error: ") in said
    assert Path("strict.npz").exists() != bool(said)
    Path("strict.npz").unlink(missing_ok=True)
    return said


def test_a_missing_shard():
    shard(1)
    assert "lacks 2 of its run's 4" in flaws()
    assert "lacks 2" in flaws("parts/001.npz", "parts/003.npz")
    assert not flaws("parts/001.npz")
    shard(0)
    assert not flaws() and not flaws("parts/00[12].npz")


def test_a_run_that_ended_early(inputs):
    inputs[1].write_bytes(b"")
    invoke("nms", "in", "-o", "parts/", status=1)
    assert "such as 001.npz" in flaws()


def test_two_configs_until_all_are_run_again():
    shard(0), shard(1), shard(1, "--iou-threshold", 0.1)
    assert "different configs, such as 000.npz and 001.npz" in flaws("parts/*.npz")
    shard(0, "--iou-threshold", 0.1, "--resume")
    assert not flaws()
    shard(1)
    assert "different configs" in flaws()


def test_results_of_an_earlier_run(inputs):
    invoke("nms", "in", "-o", "parts/")
    invoke("nms", *inputs[1:], "-o", "parts/")
    assert "1 file, such as 000.npz, that its latest run did not write" in flaws()


def test_inputs_that_changed_were_touched_or_are_gone(inputs):
    shard(0), shard(1)
    os.utime(inputs[0], (0, 0))
    inputs[1].unlink()
    assert not flaws()
    np.savez(inputs[2], **crowd(99))
    assert "1 file, such as 002.npz, whose input has changed" in flaws()


def test_a_shard_of_other_inputs_with_the_same_names(inputs):
    shard(0), shard(1)
    for number, path in enumerate(write_crowds(Path("other"), 4)):
        np.savez(path, **crowd(10 + number))
    shard(0, folder="other")
    assert "2 files, such as 001.npz, whose input" in flaws()


def test_a_repeated_id_fails_after_any_resume(inputs):
    for path in inputs[1:3]:
        np.savez(path, **crowd(0), image_ids=["gate"])
    shard(0), shard(1)
    for _ in range(2):
        assert (
            "'gate' is also in" in invoke("nms", "in", "-o", "parts/", "--resume", status=1).stderr
        )


@pytest.mark.parametrize(("ids", "status"), [((0, 2), 2), ((2, 3), 2), ((1, 2), 0), ((0, 1), 0)])
def test_slurm_arrays(ids, status, monkeypatch):
    for name, value in {"ID": ids[0], "COUNT": 2, "MIN": ids[0], "MAX": ids[1]}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
    invoke("nms", "in", "-o", "parts/", "--shard", f"{ids[0]}/2", status=status)
    invoke("nms", "in", "-o", "parts/", "--shard", f"{ids[0]}/8")


def test_bop_folders_keep_their_scenes(inputs):
    for scene, path in zip(("000048", "000059"), inputs, strict=False):
        Path("test", scene).mkdir(parents=True)
        path.rename(Path("test", scene, "000001.npz"))
    invoke("nms", "test/*/*.npz", "-o", "parts/")
    assert visible(Path("parts")) == ["000048_000001.npz", "000059_000001.npz"]
    assert not flaws()
    assert detpost.load("all.npz").image_ids.tolist() == ["000048/000001", "000059/000001"]


def test_a_dangling_link_is_a_failed_input():
    Path("in/002b.npz").symlink_to("nowhere")
    done = invoke("nms", "in", "-o", "out.npz", "--keep-going", status=1)
    assert "in/002b.npz: No such file" in done.stderr
    assert detpost.load("out.npz").image_count == 4


def test_a_list_has_globs_beside_it():
    Path("in").rename("run[1]")
    Path("run[1]/list").write_text("00[23].npz\n000.npz\n")
    invoke("nms", "@run[1]/list", "-o", "out.npz")
    assert detpost.load("out.npz").image_ids.tolist() == ["002", "003", "000"]


def test_outputs_that_must_stay(inputs):
    invoke("nms", "in", "-o", "a/b/../../in/", status=2)
    invoke("nms", inputs[0], "-o", "kept.jsonl")
    before = Path("kept.jsonl").read_bytes()
    with Path("kept.jsonl").open("ab") as log, start("convert", "kept.jsonl", stdout=log) as run:
        assert "would replace the input" in run.stderr.read()
    Path("kept.jsonl").chmod(0o444)
    assert "read-only" in invoke("nms", "in", "-o", "kept.jsonl", status=1).stderr
    assert Path("kept.jsonl").read_bytes() == before and not Path("a").exists()


@pytest.mark.parametrize(
    ("output", "earlier"), [("-", b""), ("link", b"log\n"), ("/dev/fd/1", b"a")]
)
def test_standard_output_that_appends(output, earlier):
    invoke("nms", "in", "-o", "expected.npz")
    Path("link").symlink_to("/dev/stdout")
    Path("log").write_bytes(earlier)
    log = os.open("log", os.O_WRONLY | os.O_APPEND)
    with start("nms", "in", "-o", output, "--format", "npz", stdout=log) as run:
        assert run.wait() == 0
    os.close(log)
    assert Path("log").read_bytes() == earlier + Path("expected.npz").read_bytes()


def test_fuse_knows_a_model_by_its_folder():
    for model, names in {"one": ["b.jpg", "c.jpg"], "two": ["a", "b", "c"]}.items():
        Path(model).mkdir()
        for name in names:
            np.savez(f"{model}/{model}{name}.npz", boxes=[[0, 0, 9, 9]], image_ids=[name])
    weights = ["run", "-c", "fuse", "-o", "out.npz", "--set", "fuse.weights=3,1"]
    for inputs in (["one", "two"], sorted(Path().glob("[ot]*/*"))):
        assert "warning" not in invoke(*weights, *inputs).stderr
        fused = detpost.load("out.npz")
        assert fused.image_ids.tolist() == ["b.jpg", "c.jpg", "a"]
        assert fused.scores.tolist() == [1, 1, 0.25]
    assert "leave it open" in invoke(*weights, "[ot]*/*").stderr


@pytest.mark.parametrize("command", ["eval", "sweep"])
def test_scoring_through_a_config_finds_inputs_as_a_run_does(command):
    arguments = [command, "-c", "nms", "parts", "--gt", "in/*.npz", "--strict"]
    shard(1)
    assert "lacks 2 of its run's 4" in invoke(*arguments, status=1).stderr
    shard(0)
    Path("parts/classes.json").write_text('{"categories": [{"id": 0, "name": "cat"}]}')
    invoke(*arguments, "--classes", "parts/classes.json")
