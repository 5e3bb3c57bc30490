"""`--scheduler`, against a real scheduler and worker processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commandline import invoke, start, write_crowds

import detpost

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds a worker through /proc")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, and two workers in a folder of their own."""
    home = tmp_path_factory.mktemp("workers")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # Dask would go on calling a dead worker for 30 s.
    env = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        distributed.LocalCluster(n_workers=0, local_directory=str(home), **local) as scheduler,
    ):
        command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--nthreads", "1", "--local-directory", home]
        workers = [
            subprocess.Popen(command, cwd=home, env=env, stderr=subprocess.DEVNULL) for _ in "ab"
        ]
        try:
            scheduler.wait_for_workers(2, timeout=120)
            yield scheduler.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture(autouse=True)
def inputs(in_tmp_path):
    paths = write_crowds(Path("in"), 40)
    invoke("nms", "in", "-o", "expected.npz")
    return paths


def same_as_expected(path):
    return Path(path).read_bytes() == Path("expected.npz").read_bytes()


def test_a_bad_file_is_named_and_resume_finishes(cluster, inputs):
    content, flags = inputs[5].read_bytes(), ["-o", "out/", "--scheduler", cluster[0]]
    inputs[5].write_bytes(content[:100])
    assert (
        "error: in/005.npz: the file"
        in invoke("nms", "in", *flags, "--keep-going", status=1).stderr
    )
    inputs[5].write_bytes(content)
    assert "39 skipped" in invoke("nms", "in", *flags, "--resume").stderr
    invoke("convert", "out", "-o", "merged.npz")
    assert same_as_expected("merged.npz")


def test_workers_warnings_reach_the_command(cluster):
    Path("a.csv").write_text("image_id,p,x1,y1,x2,y2\n1,0.5,0,0,9,9")
    alone = invoke("nms", "a.csv", "-q").stderr
    said = invoke("nms", Path("a.csv").absolute(), "-q", "--scheduler", cluster[0]).stderr
    assert "warning" in alone and said.replace(f"{Path.cwd()}/", "") == alone


def test_workers_need_not_see_the_file_of_images(cluster):
    Path("a.csv").write_text("image_id,class_name,score,x1,y1,x2,y2\n1,cat,0.5,0,0,9,9")
    truth = {"images": [{"id": 1}], "categories": [{"id": 17, "name": "cat"}]}
    Path("truth.json").write_text(json.dumps(truth))
    invoke("nms", "a.csv", "--images", "truth.json", "-o", "out.npz", "--scheduler", cluster[0])
    assert detpost.load("out.npz").labels.tolist() == [17]


def holds(worker, path):
    links = Path(f"/proc/{worker.pid}/fd").iterdir()
    return any(os.path.realpath(link) == str(path.resolve()) for link in links)


def test_a_worker_killed_midway_changes_nothing(cluster, inputs):
    address, workers = cluster
    stalled = inputs[20]
    stalled.rename("kept.npz")
    os.mkfifo(stalled)
    pipe = os.open(stalled, os.O_RDWR)  # Whoever reads this input waits for ever.
    with start("nms", *inputs, "-o", "out.npz", "--scheduler", address) as run:
        while not (stuck := [worker for worker in workers if holds(worker, stalled)]):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.02)
        Path("kept.npz").replace(stalled)
        stuck[0].kill()
        errors = run.communicate(timeout=120)[1]
    os.close(pipe)
    assert run.returncode == 0, errors
    assert same_as_expected("out.npz")


@pytest.fixture
def idle_scheduler():
    """A scheduler without workers: its process and its address."""
    command = [sys.executable, "-m", "dask", "scheduler", "--no-dashboard"]
    command += ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            announced = next(line for line in process.stderr if "Scheduler at:" in line)
            yield process, announced.split()[-1]
        finally:
            process.kill()


def test_a_lost_scheduler_is_one_line(idle_scheduler, monkeypatch):
    scheduler, address = idle_scheduler
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "5s")
    with start("nms", "in", "-o", "out.npz", "--scheduler", address) as run:
        assert "has no workers" in run.stderr.readline()
        scheduler.kill()
        said = run.stderr.read()
    assert said == f"error: the connection to the scheduler at {address} was lost.\n"
    assert run.returncode == 1 and not Path("out.npz").exists()


# The command, with its scheduler killed just before a call, which waits for a state of the client.
LOSING = """
import os, pkgutil, signal, sys, time
from distributed.client import Client, FutureState
from detpost.cli import main

scheduler, home, name, state, *arguments = sys.argv[1:]
home, cancel = pkgutil.resolve_name(home), FutureState.cancel
original = getattr(home, name)

def losing(*given):
    (client,) = Client._instances
    if state == "running":  # The stream closes under the first task, before the client knows.
        if given[1]["op"] != "update-graph":
            return original(*given)
        client.scheduler_comm.comm.abort()
    setattr(home, name, original)
    os.kill(int(scheduler), signal.SIGKILL)
    while client.status not in (state, "closed"):
        time.sleep(0.01)
    return original(*given)

def cancel_slowly(*given, **named):  # The command goes on while the client cancels its futures.
    time.sleep(0.1)
    cancel(*given, **named)

setattr(home, name, losing)
FutureState.cancel = cancel_slowly
main(arguments)
"""


@pytest.mark.parametrize(
    "moment",
    [
        "distributed:Client nthreads connecting",
        "distributed:Client _send_to_scheduler_safe running",
        "detpost.batch.cluster in_order connecting",
        "detpost.batch.cluster in_order closed",
    ],
)
def test_a_scheduler_may_be_lost_at_any_moment(idle_scheduler, monkeypatch, moment):
    scheduler, address = idle_scheduler
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "5s")
    command = [sys.executable, "-c", LOSING, str(scheduler.pid), *moment.split()]
    command += ["nms", "in", "-o", "out.npz", "--scheduler", address]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    said = [line for line in run.stderr.splitlines() if "has no workers" not in line]
    assert said == [f"error: the connection to the scheduler at {address} was lost."]
    assert run.returncode == 1 and not Path("out.npz").exists()


@pytest.mark.parametrize("address", ["foo://127.0.0.1:1", "127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address(address):
    assert "is not an address" in invoke("nms", "in", "--scheduler", address, status=2).stderr


def test_no_scheduler():
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = invoke("nms", "in", "-o", "out.npz", "--scheduler", address, status=1)
    assert done.stderr.startswith(f"error: no Dask scheduler answers at {address}")
