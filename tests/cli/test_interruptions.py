"""Whatever stops a run leaves no partial result and damages no earlier one."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from commandline import crowd, invoke, start, visible, write_crowds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and devices")


@pytest.fixture(autouse=True)
def inputs(in_tmp_path):
    return write_crowds(Path("in"), 12)


def stalled_run(inputs, *flags):
    """A run that has reached its ninth input, a named pipe on which nothing arrives."""
    inputs[8].unlink()
    os.mkfifo(inputs[8])
    default_interrupt = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = start("nms", *inputs, *flags, preexec_fn=default_interrupt)
    while process.poll() is None:
        try:
            return process, os.open(inputs[8], os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            time.sleep(0.01)
    raise AssertionError(process.stderr.read())


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_leaves_the_earlier_result(inputs, name, status, threads):
    Path("out.npz").write_text("earlier")
    process, pipe = stalled_run(inputs, "-o", "out.npz", "--threads", threads)
    process.send_signal(getattr(signal, name))
    _, errors = process.communicate(timeout=60)
    os.close(pipe)
    assert process.returncode == status
    assert len(errors.splitlines()) <= 1
    assert Path("out.npz").read_text() == "earlier"
    assert visible(Path()) == ["in", "out.npz"]


# The command, with a signal that arrives where its exception does not get out.
MISLAYING = """
import signal, sys, threading, weakref
from detpost.batch import runner
from detpost.cli import main

def interrupt():
    signal.raise_signal(signal.SIGINT)

def in_a_callback():
    weakref.finalize(set(), interrupt)

def replaced():
    try:
        interrupt()
    finally:
        raise RuntimeError("cannot release un-acquired lock")

def swallowed():
    try:
        interrupt()
    except BaseException:
        pass

def write(*given):
    globals()[sys.argv[1]]()
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.SIG_DFL)
runner.Run.write = write
main(["nms", "in", "-o", "out.npz"])
"""


@pytest.mark.parametrize("way", ["in_a_callback", "replaced", "swallowed"])
def test_a_signal_ends_the_command_whatever_becomes_of_its_exception(way):
    command = [sys.executable, "-c", MISLAYING, way]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")
    assert visible(Path()) == ["in"]


def test_a_killed_run_resumes_to_the_same_bytes(inputs):
    invoke("nms", "in", "-o", "expected.npz")
    ninth = inputs[8].read_bytes()
    process, pipe = stalled_run(inputs, "-o", "out/", "--threads", "1")
    process.kill()
    process.communicate()
    os.close(pipe)
    done = len(visible(Path("out")))
    assert 0 < done <= 8
    inputs[8].unlink()
    inputs[8].write_bytes(ninth)
    assert f"{done} skipped" in invoke("nms", "in", "-o", "out/", "--resume").stderr
    invoke("convert", "out", "-o", "merged.npz")
    assert Path("merged.npz").read_bytes() == Path("expected.npz").read_bytes()


@pytest.mark.parametrize("output", ["out/000.npz", "out/"])
def test_a_full_disk(output):
    import resource

    Path("out").mkdir()
    Path("out/000.npz").write_text("earlier")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))  # noqa: E731
    inputs = "in/000.npz", "in/001.npz"  # The folder's note of their paths must fit the limit.
    process = start("nms", *inputs, "-o", output, "--keep-going", preexec_fn=limit)
    assert process.communicate()[1] == "error: cannot write out/000.npz: File too large.\n"
    assert process.returncode == 1
    assert visible(Path("out")) == ["000.npz"]
    assert Path("out/000.npz").read_text() == "earlier"


@pytest.mark.parametrize(
    "arguments", [("nms", "in"), ("iou", "in/000.npz"), ("init", "nms"), ("--help",)]
)
def test_standard_output_closed_or_full(arguments):
    read, write = os.pipe()
    os.close(read)
    closed = start(*arguments, stdout=write)
    os.close(write)
    with Path("/dev/full").open("w") as device:
        full = start(*arguments, stdout=device)
    assert (closed.communicate()[1], closed.returncode) == ("", 141)
    (line,) = full.communicate()[1].splitlines()
    assert "No space left" in line
    assert full.returncode == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "in -o in/003.npz",
        "in -o in/",
        "in/003.npz -o in/../in/003.npz",
        "in/003.npz -o symbolic.npz",
        "symbolic.npz -o in/003.npz",
        "in/003.npz -o hard.npz",
        "in/000.npz --with common.npz -o common.npz",
        "in/000.npz --images images.csv -o images.csv",
        "in/000.npz --config c.yaml -o c.yaml --format csv",
        "@list.txt -o list.txt --format csv",
        "labels -o labels/ --format yolo",
        "labels/a.txt -o labels/ --format yolo",
        "labels -o labels/a.txt",
    ],
)
def test_an_output_never_replaces_an_input(arguments):
    Path("symbolic.npz").symlink_to("in/003.npz")
    Path("hard.npz").hardlink_to("in/003.npz")
    np.savez("common", image_hw=[9, 9])
    Path("labels").mkdir()
    texts = {
        "images.csv": "id\n0\n",
        "c.yaml": "stages: [nms]",
        "list.txt": "in/000.npz",
        "labels/a.txt": "0 0.5 0.5 0.1 0.1 0.9\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    assert "would replace the input" in invoke("nms", *arguments.split(), status=2).stderr
    assert contents() == before


def test_standard_input_from_the_output_file_is_not_replaced(inputs):
    before = inputs[0].read_bytes()
    with inputs[0].open("rb") as file, start("nms", "-", "-o", inputs[0], stdin=file) as process:
        assert "would replace the input" in process.communicate()[1]
    assert inputs[0].read_bytes() == before


@pytest.mark.parametrize("format", ["npz", "csv", "yolo", "dota"])
def test_names_inside_an_input_stay_inside_the_folder(tmp_path, format):
    names = {"image_ids": ["../../up"], "class_names": [str(tmp_path / "absolute")]}
    np.savez("x", **crowd(0), **names, image_hw=[200, 200], space="image")
    before = set(tmp_path.rglob("*"))
    invoke("nms", "x.npz", "-o", "a/b/", "--format", format)
    added = {path.parent for path in set(tmp_path.rglob("*")) - before if path.is_file()}
    assert added == {tmp_path / "a" / "b"}


@pytest.mark.parametrize("victim", ["parent", "workers"])
def test_worker_processes_and_their_parent_notice_each_others_death(victim):
    inputs = write_crowds(Path("in"), 80)
    process, pipe = stalled_run(inputs, "-o", "out.npz", "--threads", "2", "--device", "cpu")
    if victim == "parent":
        process.kill()
    else:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        for worker in children.read_text().split():
            with suppress(ProcessLookupError):  # The parent ends the rest once one has died.
                os.kill(int(worker), signal.SIGKILL)
    os.close(pipe)
    errors = process.communicate(timeout=60)[1]  # Standard error ends when all of them have.
    assert errors.startswith("error: a worker died") == (victim == "workers")
    assert visible(Path()) == ["in"]
