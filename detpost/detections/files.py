"""Opening files: inputs whose faults name the file, and outputs that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from detpost.errors import DetpostError, InputError

FilePath: TypeAlias = str | os.PathLike[str]


@contextmanager
def reading(name: FilePath) -> Iterator[None]:
    """Whatever goes wrong with the input inside becomes one line that begins with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}.") from error
    except MemoryError:
        raise InputError(f"{name}: there is not enough memory to read it.") from None


@contextmanager
def writing(name: FilePath) -> Iterator[None]:
    """A fault of the disk inside becomes one line that names the output."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetpostError(f"cannot write {name}: {error.strerror or error}.") from error


@contextmanager
def atomic_output(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended without an error.

    Missing folders are made. A link is followed, an earlier file's permissions are kept, and a
    device or a named pipe is written to directly. On Linux the file has no name until it is
    complete, so even SIGKILL leaves nothing behind; elsewhere that can leave a hidden `.partial`.
    """
    with writing(path):
        try:
            mode = os.stat(path).st_mode
        except FileNotFoundError:
            mode = None
        if mode is not None and not stat.S_ISREG(mode):
            with open(path, "wb") as device:
                yield device
            return

        target = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
        folder = os.path.dirname(target) or "."
        if mode is None and not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        partial = partial_name(folder)
        try:
            nameless = _open_nameless(folder)
            with open(partial, "xb") if nameless is None else open(nameless, "wb") as file:
                yield file
                file.flush()
                if mode is not None:
                    with suppress(OSError):  # Some file systems have no permissions.
                        os.fchmod(file.fileno(), stat.S_IMODE(mode))
                if nameless is not None:
                    # Given a src_dir_fd, which an absolute path ignores, link() follows the link.
                    os.link(f"/proc/self/fd/{nameless}", partial, src_dir_fd=nameless)
            os.replace(partial, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise


def partial_name(folder: FilePath) -> str:
    """A fresh hidden name in `folder`, which no reader takes for a result."""
    return os.path.join(folder, f".detpost-{os.urandom(8).hex()}.partial")


def _open_nameless(folder: str) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # NFS and others cannot.
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
