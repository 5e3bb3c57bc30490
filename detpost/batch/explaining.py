"""`--explain`: what a run's `nms` stage did to each row, as one table for all its inputs."""

import json
import os
from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError
from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.formats.text.json_records import json_numbers
from detpost.formats.text.quoting import csv_text, escape
from detpost.ops.suppression.explain import Explanation, explain_arrays, explain_result
from detpost.ops.suppression.nms import Nms
from detpost.pipeline.pipeline import Bound, Pipeline

COLUMNS = (
    "image_id",
    "source_index",
    "label",
    "score",
    "reason",
    "by_source_index",
    "by_label",
    "overlap",
    "threshold",
)
_ROWS_AT_ONCE = 1 << 16


class Explainer(NamedTuple):
    stage: Nms
    earlier: Pipeline | None
    """The stages before it."""
    as_csv: bool
    """Else JSON Lines."""

    @staticmethod
    def of(pipeline: Pipeline, path: str) -> "Explainer":
        extension = os.path.splitext(path)[1].lower()
        if path == "-" or extension not in ("", ".csv", ".txt", ".jsonl", ".ndjson"):
            raise ConfigError(f"--explain writes a .csv or a .jsonl file, not '{path}'.")
        matching = [(at, each) for at, each in enumerate(pipeline.stages) if isinstance(each, Nms)]
        if len(matching) != 1:
            raise ConfigError(
                f"--explain needs a pipeline with one nms stage, and this has {len(matching)}. To "
                "explain a detector's own NMS, set its iou_threshold to null and add nms after it."
            )
        ((at, stage),) = matching
        earlier = Pipeline(pipeline.stages[:at]) if at else None
        if earlier and earlier.gathers:
            raise ConfigError(
                "--explain cannot follow a stage that gathers all inputs. Save that stage's "
                "result, and run `detpost nms --explain` on the file."
            )
        return Explainer(stage, earlier, "json" not in extension)

    @property
    def header(self) -> bytes:
        return encode_text(csv_text([COLUMNS])) if self.as_csv else b""

    def explain(self, detections: Detections, bound: Bound, device: str) -> bytes:
        """The lines for one input. `detections` is its first stage's result, with named images."""
        if self.earlier is None and isinstance(bound.head, Nms):
            read = {name: a for name, a in bound.arrays.items() if Nms.reads(name)}
            told = explain_arrays(bound.head, read | {"image_ids": detections.image_ids}, device)
        else:
            detections = (
                self.earlier.refine(detections, bound, device) if self.earlier else detections
            )
            told = explain_result(self.stage, detections, device)
        names = [self._cell(name) for name in detections.image_ids.tolist()]
        return b"".join(
            encode_text(
                self._lines(names, Explanation(*(a[at : at + _ROWS_AT_ONCE] for a in told)))
            )
            for at in range(0, len(told.reason), _ROWS_AT_ONCE)
        )

    def _cell(self, value: int | str) -> str:
        if self.as_csv:
            return escape(value) if isinstance(value, str) else str(value)
        return json.dumps(value)

    def _lines(self, names: list[str], told: Explanation) -> str:
        def numbers(array: Array) -> list[str]:
            texts: list[str] = array.astype(str).tolist()
            return texts if self.as_csv or np.isfinite(array).all() else [*map(json_numbers, texts)]

        blamed, absent = told.by_source_index >= 0, "" if self.as_csv else "null"
        reasons = told.reason.tolist()
        columns = [
            [names[image] for image in told.image_index.tolist()],
            *map(numbers, (told.source_index, told.labels, told.scores)),
            reasons if self.as_csv else [f'"{reason}"' for reason in reasons],
        ]
        for array in (told.by_source_index, told.by_label, told.overlap, told.threshold):
            cells = np.full(len(blamed), absent, object)
            cells[blamed] = numbers(array[blamed])
            columns.append(cells.tolist())
        if self.as_csv:
            return csv_text(zip(*columns, strict=True))
        line = "{" + ", ".join(f'"{name}": %s' for name in COLUMNS) + "}\n"
        return "".join(line % row for row in zip(*columns, strict=True))
