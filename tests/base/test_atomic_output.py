"""An output appears whole or not at all."""

import os
import signal
import subprocess
import sys

import pytest

from detpost import DetpostError
from detpost.base import files
from detpost.detections import atomic_output


@pytest.fixture(params=["nameless", "named"])
def earlier(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(files, "_open_nameless", lambda folder: None)
    (tmp_path / "out").write_bytes(b"earlier")
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_earlier_file_stands_until_the_end_and_keeps_its_mode(earlier):
    earlier.chmod(0o600)
    with atomic_output(earlier) as file:
        file.write(b"new")
        file.flush()
        assert earlier.read_bytes() == b"earlier"
    assert contents(earlier.parent) == {"out": b"new"}
    assert earlier.stat().st_mode & 0o777 == 0o600


def test_an_interruption_leaves_the_earlier_file(earlier):
    with pytest.raises(KeyboardInterrupt), atomic_output(earlier) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert contents(earlier.parent) == {"out": b"earlier"}


@pytest.mark.parametrize("size", [200, 200_000])  # Failing at the final flush, and before it.
def test_a_full_disk_leaves_the_earlier_file(earlier, size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        with (
            pytest.raises(DetpostError, match=r"cannot write .*out: "),
            atomic_output(earlier) as f,
        ):
            f.write(bytes(size))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert contents(earlier.parent) == {"out": b"earlier"}


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_process_leaves_the_earlier_file(tmp_path, name):
    (tmp_path / "out").write_bytes(b"earlier")
    script = f"""if True:
        import os, signal
        from detpost.detections import atomic_output
        with atomic_output("out") as file:
            file.write(bytes(100_000))
            os.kill(os.getpid(), signal.{name})
    """
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert process.returncode == -getattr(signal, name)
    visible = {name: data for name, data in contents(tmp_path).items() if name[0] != "."}
    assert visible == {"out": b"earlier"}


def test_a_link_is_followed(earlier):
    link = earlier.with_name("link")
    link.symlink_to(earlier)
    with atomic_output(link) as file:
        file.write(b"new")
    assert link.is_symlink() and earlier.read_bytes() == b"new"


def test_a_named_pipe_is_written_to_and_stays(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with atomic_output(tmp_path / "pipe") as file:
        file.write(b"new")
    assert os.read(reader, 9) == b"new" and (tmp_path / "pipe").is_fifo()
    os.close(reader)


def test_folders_are_made_but_not_replaced(tmp_path):
    with atomic_output(tmp_path / "a b" / "结果") as file:
        file.write(b"new")
    with pytest.raises(DetpostError, match="Is a directory"), atomic_output(tmp_path / "a b"):
        pass
    assert contents(tmp_path / "a b") == {"结果": b"new"}
