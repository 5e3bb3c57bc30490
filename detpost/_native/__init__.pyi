"""The compiled extension. Only detpost.backend calls it; arrays are passed as addresses."""

from collections.abc import Sequence
from typing import Any, overload

from detpost._native import correspond as correspond
from detpost._native import match as match
from detpost._native import pose_errors as pose_errors
from detpost._native import text as text
from detpost._native.match import Overlap

WITH_CUDA: bool
REFUSED: int
DECODERS: list[str]
READS_LIKE_FILES: bool

def simd_levels() -> list[str]: ...
def simd_level() -> int: ...
def set_simd_level(index: int, /) -> None: ...
def address_of(array: object, /) -> int: ...
def locate(array: object, dtype: int, /) -> tuple[int, int, tuple[int, ...]]: ...
def find_centres(
    context: Context,
    inputs: tuple[object, ...],
    sizes: tuple[int, ...],
    rules: tuple[object, ...],
    padded: bool,
    /,
) -> Started: ...
def draw_votes(
    context: Context,
    inputs: tuple[object, ...],
    sizes: tuple[int, ...],
    rules: tuple[object, ...],
    maps: int,
    /,
) -> int: ...

class Context:
    @overload
    def __init__(self, device: int, stream: int, workspace: int, size: int, /) -> None: ...
    @overload
    def __init__(self, threads: int, /) -> None: ...

class Block:
    """Host memory, with the buffer protocol."""

    def __init__(self, size: int, /) -> None: ...

def layout_key(exchange: object, array: object, /) -> bytes | None: ...

class Imported:
    def __init__(self, capsule: object, /) -> None: ...
    def describe(self) -> tuple[int, int, int, list[int], list[int]]:
        """The address, DLPack's type code and bits, the shape, and the strides in elements."""

class LikeFiles:
    def __init__(
        self, size: int, arrays: Sequence[tuple[int, ...]], skeleton: bytes, mask: bytes, /
    ) -> None: ...
    def read(self, paths: list[bytes], addresses: list[int], /) -> int: ...

class View:
    def __init__(
        self, address: int, dtype: int, image: int, cell: int, anchor: int, column: int, /
    ) -> None: ...
    def moved(self, rows: int, columns: int, /) -> View:
        """The same table, from a later row and column on."""
    def quantised(self, scale: float, zero_point: float, /) -> View: ...

class Carried:
    def __init__(
        self,
        levels: list[View],
        count: int,
        point_channels: int,
        from_box: bool,
        activated: bool,
        scale: float,
        grid_offset: float,
        /,
    ) -> None: ...

class MaskParams:
    def __init__(
        self,
        maps: View,
        line: int,
        height: int,
        width: int,
        sources: int,
        classes: int,
        prototypes: int,
        activated: bool,
        bordered: bool,
        threshold: float,
        rows: int,
        tables: Sequence[View],
        columns: Sequence[int],
        /,
    ) -> None: ...

def suppress_by(
    context: Context,
    overlap: Overlap,
    rows: int,
    starts: int,
    groups: int,
    threshold: float,
    inclusive: bool,
    kept: int,
    /,
) -> None: ...
def find_masks(context: Context, params: MaskParams, offsets: int, /) -> Any: ...

# These exist only with CUDA.
def gpu_names() -> list[str]: ...
def allocate(device: int, size: int, /) -> tuple[object, int]: ...
def start_gpu(device: int, /) -> None: ...
def mirrored_block(device: int, size: int, /) -> Block: ...
def mirror_of(device: int, address: int, /) -> int: ...
def wait(context: Context, /) -> None: ...
def upload(context: Context, to_device: int, from_host: int, size: int, /) -> None: ...
def download(context: Context, to_host: int, from_device: int, size: int, /) -> None: ...

class BoxSpec:
    def __init__(
        self,
        format: int,
        wide: bool,
        pixel_offset: bool,
        degrees_per_unit: float,
        measure: int,
        footprints: bool,
        radius: float,
        /,
    ) -> None: ...

def iou(
    context: Context,
    spec: BoxSpec,
    a: View,
    rows_a: int,
    b: View,
    rows_b: int,
    paired: bool,
    out: int,
    /,
) -> None: ...

class PlanSpec:
    """What the engine is to do. The headers in csrc/common/detect explain the fields."""

    def __init__(self, images: int, spec: BoxSpec, /) -> None: ...
    def set_scoring(
        self,
        classes: int,
        first_class: int,
        last_class: int,
        label_shift: int,
        multi_label: bool,
        activation: int,
        geometric_mean: bool,
        /,
    ) -> None: ...
    def set_decoding(
        self, decoder: int, max_log_scale: float, angle_column: int, class_columns: int, /
    ) -> None: ...
    def set_dense(
        self,
        encoding: int,
        anchors: int,
        bins: int,
        y_first: bool,
        in_pixels: bool,
        sizes_apart: bool,
        grid_offset: float,
        centre_range: float,
        lowest_angle: float,
        angle_span: float,
        peaks_only: bool,
        /,
    ) -> None: ...
    def set_solid(self, elevations: View, x: float, y: float, cosine_first: bool, /) -> None: ...
    def set_clipping(self, image_shape: View | None, to_unit: bool, min_size: float) -> None: ...
    def set_variances(self, values: tuple[float, ...], /) -> None: ...
    def set_labels(self, labels: View, /) -> None: ...
    def add_level(
        self,
        cells: int,
        coordinates: View,
        scores: View | None,
        anchors_per_cell: int = 1,
        anchors: View | None = None,
        variances: View | None = None,
        objectness: View | None = None,
        grid_width: int = 0,
        step_x: float = 0.0,
        step_y: float = 0.0,
    ) -> None: ...
    def split_into_grids(self, grids: list[tuple[int, int, float]], /) -> None: ...
    def set_ragged(self, row_starts: int, longest: int, /) -> None: ...
    def set_per_level(self, suppress: bool, /) -> None: ...
    def set_limits(self, score_threshold: float, top_n: int, cap: int, /) -> None: ...
    def set_suppression(
        self, iou_threshold: float, inclusive: bool, class_agnostic: bool, eta: float, /
    ) -> None: ...
    def set_class_thresholds(
        self, labels: int, thresholds: int, count: int, lowest: float, /
    ) -> None: ...
    def set_label_rules(
        self, rules: int, count: int, shift: int, lowest_score: float, refused: bool, /
    ) -> None: ...
    def set_size_limits(
        self,
        after_rescale: bool,
        min_side: float,
        max_side: float,
        min_area: float,
        max_area: float,
        /,
    ) -> None: ...
    def set_rescale(
        self, fit: int, unit: bool, clip: bool, rounded: bool, sizes: list[View], /
    ) -> None: ...
    def set_dropping(self, cap: int, /) -> None: ...

class Plan:
    def __init__(
        self,
        spec: PlanSpec,
        sizes: list[int],
        padded: bool,
        indices_only: bool,
        ranges: list[Carried],
        /,
    ) -> None: ...
    def run(self, context: Context, inputs: list[object], /) -> tuple[int, Any, list[int]]: ...
    def start(self, context: Context, inputs: list[int], /) -> Started: ...

class Started:
    room: int
    def finish(self, outputs: Sequence[int], /) -> int: ...

class RankedRows:
    def __init__(
        self,
        spec: BoxSpec,
        images: int,
        count: int,
        boxes: View,
        scores: int,
        labels: int,
        image_index: int,
        counts: int,
        /,
    ) -> None: ...
    def set_matching(
        self, iou_threshold: float, inclusive: bool, class_agnostic: bool, /
    ) -> None: ...

class NewScores:
    def __init__(self, places: int, values: int, count: int, /) -> None: ...

def soft_nms(
    context: Context,
    rows: RankedRows,
    out: NewScores,
    gaussian: bool,
    sigma: float,
    score_threshold: float,
    cap: int,
    /,
) -> None: ...
def matrix_nms(
    context: Context, rows: RankedRows, out: NewScores, gaussian: bool, sigma: float, /
) -> None: ...
def fuse(
    context: Context,
    rows: RankedRows,
    out: NewScores,
    boxes: int,
    models: int,
    weights: int,
    model_count: int,
    total_weight: float,
    largest_weight: float,
    scoring: int,
    allow_overflow: bool,
    /,
) -> None: ...
def find_suppressors(
    context: Context,
    rows: RankedRows,
    kept: int,
    thresholds: int,
    suppressors: int,
    overlaps: int,
    covers: int,
    /,
) -> None: ...
