"""Opening files: inputs whose faults name the file, and outputs that appear whole or not at all."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import BinaryIO, TypeAlias

from detpost.base.errors import DetpostError, InputError
from detpost.base.formatting import one_line

FilePath: TypeAlias = str | os.PathLike[str]

_OWN_PREFIX = f".detpost-{os.urandom(6).hex()}"
_folders_written: set[str] = set()


@contextmanager
def reading(name: FilePath) -> Iterator[None]:
    """Whatever goes wrong with the input inside becomes one line that begins with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {one_line(str(error))}") from None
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

    Missing folders are made, and a link is followed. An earlier file's permissions are kept, and
    one that is read-only is refused. A device, a named pipe or an open descriptor (/dev/stdout) is
    written to directly. On Linux the file has no name until it is complete, so even SIGKILL leaves
    nothing behind; elsewhere that can leave a hidden `.partial`.
    """
    with writing(path):
        target, mode = os.fspath(path), None
        with suppress(FileNotFoundError):
            if stat.S_ISLNK(own_mode := os.lstat(path).st_mode):
                target = os.path.realpath(path)
                own_mode = os.stat(path).st_mode
            mode = own_mode
        if mode is not None:
            descriptor = _descriptor_named(os.fspath(path))
            if descriptor is not None or not stat.S_ISREG(mode):
                with open(path if descriptor is None else os.dup(descriptor), "wb") as device:
                    yield device
                return
            if not (mode & 0o222 and os.access(target, os.W_OK)):
                raise PermissionError("it is read-only")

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
                    if mode is None:
                        with suppress(FileExistsError):  # Another process may have been quicker.
                            _link(nameless, target)
                            return
                    _link(nameless, partial)
            os.replace(partial, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise


def can_seek(file: BinaryIO) -> bool:
    """Whether the file is at its start, and what is written after a seek lands there."""
    with suppress(ImportError, OSError):
        import fcntl

        if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND:  # As after the shell's >>.
            return False
    return file.seekable() and not file.tell() and "a" not in str(getattr(file, "mode", ""))


def _descriptor_named(path: str) -> int | None:
    """Opening /dev/stdout anew would empty a file that the shell is appending to."""
    while not (match := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]+)", path)):
        if not os.path.islink(path):
            return None
        folder = os.path.dirname(os.path.abspath(path))
        path = os.path.normpath(os.path.join(os.path.realpath(folder), os.readlink(path)))
    return int(match[1])


def partial_name(folder: FilePath) -> str:
    """A fresh hidden name in `folder`, which no reader takes for a result."""
    _folders_written.add(os.fspath(folder))
    return os.path.join(folder, f"{_OWN_PREFIX}{os.urandom(4).hex()}.partial")


def remove_partials() -> None:
    """For a process that must end without unwinding."""
    import shutil

    for folder in list(_folders_written):
        with suppress(OSError):
            for entry in os.scandir(folder):
                if entry.name.startswith(_OWN_PREFIX):
                    shutil.rmtree(entry) if entry.is_dir() else os.unlink(entry)


def _link(descriptor: int, path: str) -> None:
    # Given a src_dir_fd, which an absolute path ignores, link() follows the link.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


@cache
def _can_link_descriptors() -> bool:
    return os.path.isdir("/proc/self/fd")


def _open_nameless(folder: str) -> int | None:
    if hasattr(os, "O_TMPFILE") and _can_link_descriptors():
        with suppress(OSError):  # NFS and others cannot.
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
