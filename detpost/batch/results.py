"""Reading finished results, for the commands that run no stage on them."""

from collections.abc import Sequence

from detpost.base.errors import InputError, warn
from detpost.base.files import reading
from detpost.batch import scan
from detpost.batch.inputs import Source, expand_inputs
from detpost.batch.outputs import DistinctIds
from detpost.detections import Detections, concatenate
from detpost.detections.schema import index_warnings
from detpost.formats.image_ids import ids_from_stem
from detpost.formats.inputs import read_content
from detpost.ops.stage import Arrays


def read_result(
    source: Source, format: str | None, strict: bool, fate: str
) -> tuple[Detections, Arrays]:
    """The result, and the arrays that it came from. `fate` says what becomes of NaN values."""
    content = read_content(source.path, format)
    arrays = content.to_arrays() if isinstance(content, Detections) else content
    with reading(source.label):
        if "gt" in arrays and "scores" not in arrays:
            raise InputError(
                "it holds ground truth or raw outputs, not a result. Raw outputs go through "
                "`detpost poses` first; a glob for --gt needs quotes."
            )
        detections = content if isinstance(content, Detections) else Detections.from_arrays(arrays)
        scan.warn_of(scan.unusable_values(arrays, None, strict), source.label, fate)
    for sentence in index_warnings(arrays):
        warn(sentence, source.label)
    return detections, arrays


def load_results(
    arguments: Sequence[str], format: str | None, strict: bool, fate: str = scan.LEFT_OUT
) -> Detections:
    """One result from files, folders, globs and lists."""
    ids, parts = DistinctIds(), []
    for source in expand_inputs(arguments, format, strict=strict):
        detections, arrays = read_result(source, format, strict, fate)
        if "image_ids" not in arrays:
            detections.image_ids = ids_from_stem(source.stem, detections.image_count)
        with reading(source.label):
            ids.check(detections, source)
        parts.append(detections)
    return concatenate(parts)
