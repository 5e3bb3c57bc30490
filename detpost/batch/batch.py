"""Like files as one batch: heads take a few files at a time, and later stages all at once."""

from collections.abc import Sequence

import numpy as np

from detpost.backend.loading import Staging, StagingPool
from detpost.base.arrays import Array
from detpost.base.errors import DetpostError
from detpost.batch import scan
from detpost.batch.detector import detect_placed
from detpost.batch.families import Families
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome
from detpost.batch.stacking import Stacking, extras_of
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Arrays

_CACHED_BYTES, _GROUP_BYTES, _LARGEST_GROUP = 1 << 20, 24 << 20, 64 << 20
_FEW_WORKERS = 4  # More of them queue for the interpreter, unless each call takes several files.


class Batch:
    """As many of the first of `sources` as fit the stacking."""

    def __init__(self, families: Families, stacking: Stacking, sources: Sequence[Source]) -> None:
        self._families, self.stacking, self.sources = families, stacking, sources
        self._config, self._choice = families.run_config, families.choice
        self.count = 0
        self.next_arrays: Arrays | None = None
        """Of the input after them, if it was read and is different."""
        self._small: dict[str, Array] = {}
        self._parts: list[list[Detections]] = [[] for _ in families.leaders]

    def detect(self, stagings: StagingPool, device: str) -> None:
        """Reads files and runs the heads, until a file is different or the device changes."""
        self._small = {
            name: np.empty(_times(len(self.sources), model), model.dtype)
            for name, model in self.stacking.small.items()
        }
        most = self._group_size(device)
        size = Staging.size_for(self.stacking.large.values(), most)
        with stagings.borrowed(device, size) as staging:
            while left := len(self.sources) - self.count:
                wanted = -(-left // -(-left // most))  # Groups of even size
                if self._run_group(staging, wanted) < wanted or self._choice.device != device:
                    break

    def finish(self) -> Outcome | None:
        """Runs the later stages. None if stacking has changed what a file's arrays mean."""
        stacking, outcome = self.stacking, Outcome(self.sources[: self.count])
        unread = {**stacking.large, **stacking.dropped}
        arrays = {n: np.broadcast_to(m[:1], _times(self.count, m)) for n, m in unread.items()}
        arrays |= stacking.same | self._small_rows(0, self.count)
        arrays = {name: arrays[name] for name in stacking.names}
        results = [concatenate(parts) for parts in self._parts]
        for detections in results:
            if detections.image_count != self.count * stacking.images:
                return None
            detections.image_ids = np.arange(detections.image_count)
        bounds = self._families.bind(arrays, self._config.common)
        self._families.annotate(outcome, results, bounds)
        if extras_of(results[0]) != stacking.extras:
            return None
        self._families.refine(outcome, results, bounds, arrays)
        return outcome

    def _group_size(self, device: str) -> int:
        """How many files a head takes at once."""
        choice, heads = self._choice, len(self._families)
        size = min(_GROUP_BYTES * heads, _LARGEST_GROUP)
        if choice.workers <= _FEW_WORKERS and heads == 1:
            size = _CACHED_BYTES if device == "cpu" else size // 2
        return max(1, min(size // self.stacking.file_bytes, choice.inputs // choice.workers))

    def _run_group(self, staging: Staging, wanted: int) -> int:
        """Reads up to so many files and runs the heads on them. Returns how many it read."""
        stacking, first, device = self.stacking, self.count, staging.device
        large = staging.arrays(stacking.large, wanted)
        while self.count < first + wanted and self._load(large, first, first + wanted):
            pass
        if count := self.count - first:
            large = {name: array[: count * stacking.images] for name, array in large.items()}
            staging.send(large.values())
            arrays = {**stacking.dropped, **stacking.on_device(stacking.same, device), **large}
            arrays |= self._small_rows(first, self.count)
            arrays = {name: arrays[name] for name in stacking.names}
            bounds = self._families.bind(arrays, stacking.on_device(self._config.common, device))
            for parts, (bound_arrays, head, _) in zip(self._parts, bounds, strict=True):
                assert head is not None
                read = {name: array for name, array in bound_arrays.items() if head.reads(name)}
                parts.append(detect_placed(head, read, self._choice, count))
        return count

    def _load(self, large: dict[str, Array], first: int, stop: int) -> bool:
        """Reads at least one more file into its rows, or else returns False."""
        stacking = self.stacking
        row = (self.count - first) * stacking.images
        into = {name: array[row:] for name, array in large.items()}
        into |= self._small_rows(self.count, stop)
        plain = self._config.input_format in (None, "npz")
        if plain and (count := stacking.read(self.sources[self.count : stop], into)):
            self.count += count
            return True
        try:
            arrays = self._config.read(self.sources[self.count])
        except DetpostError:  # It says so when it runs alone.
            return False
        if not stacking.fits(arrays) or not all(scan.is_finite(arrays[n]) for n in stacking.finite):
            self.next_arrays = arrays
            return False
        for name, rows in into.items():
            if arrays[name].itemsize > rows.itemsize:  # longer text
                self._small[name] = self._small[name].astype(arrays[name].dtype)
                rows = self._small_rows(self.count, stop)[name]
            rows[: stacking.images] = arrays[name]
        self.count += 1
        return True

    def _small_rows(self, start: int, stop: int) -> dict[str, Array]:
        rows = slice(start * self.stacking.images, stop * self.stacking.images)
        return {name: array[rows] for name, array in self._small.items()}


def _times(count: int, model: Array) -> tuple[int, ...]:
    return count * model.shape[0], *model.shape[1:]
