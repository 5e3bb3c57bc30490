"""A list that moves to disk as it grows."""

import io
import os
import pickle
from collections.abc import Iterator
from typing import IO, Any

_IN_MEMORY = 2**24


class Spool:
    """Its file has no name, so nothing is left behind and only our own pickles are ever read."""

    def __init__(self, output: str | None) -> None:
        self._output = output
        self._file: IO[bytes] = io.BytesIO()
        self._count = 0
        self._kept: list[Any] = []

    def put(self, item: Any, *, keep: bool = False) -> None:
        """`keep` spares the last item its copy."""
        if keep:
            self._kept.append(item)
            return
        if isinstance(self._file, io.BytesIO) and self._file.tell() > _IN_MEMORY:
            held, self._file = self._file, self._new_file()
            self._file.write(held.getbuffer())
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)
        yield from self._kept

    def close(self) -> None:
        self._file.close()

    def _new_file(self) -> IO[bytes]:
        import tempfile

        # Beside the output, because the temporary folder is often memory too.
        beside = os.path.dirname(os.path.abspath(self._output or "."))
        usable = self._output and not beside.startswith("/dev") and os.access(beside, os.W_OK)
        return tempfile.TemporaryFile(dir=beside if usable else None)
