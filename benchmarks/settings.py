"""What the command line chose, which every part of the benchmarks is given."""

from pathlib import Path
from typing import NamedTuple


class Settings(NamedTuple):
    rows: tuple[str, ...]
    devices: tuple[str, ...]
    peers: tuple[str, ...] | None
    """In lower case. None allows all."""
    pythons: dict[str, str]
    data: Path | None
    folder: Path
    scale: float
    repeats: int
    cores: tuple[int, ...]
    """0 stands for all."""

    def allows(self, peer):
        return self.peers is None or peer.lower() in self.peers

    def scaled(self, files):
        return max(2, round(files * self.scale))
