"""Which image is which. Every command matches ids and file names with the code of this module.

- A reader gives its ids their scenes with `with_scenes`, and keeps file names in the extra
  `file_name`, of the images or of the rows.
- `ImageMatcher` finds ids and file names among the images of a data set.
- `common_images` lists the images of several results once each.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from detpost.base.arrays import Array, to_numpy
from detpost.base.errors import ConfigError, InputError, warn
from detpost.detections.table import DetectionTable, Table

_KINDS = ("jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp", "gif", "ppm", "pgm")
IMAGE_EXTENSIONS = tuple(f".{kind}" for kind in _KINDS)
FILE_NAME = "file_name"
"""The extra, of images or of rows, that holds the name of an image's file."""

_INTEGERS = re.compile(r"-?[0-9]{1,100}(/[0-9]{1,100})*")
# BOP pads scenes and frames to six digits, and may put a folder such as rgb between them.
_BOP_NAME = re.compile(r"(?:.*/)?(0[0-9]{5})(?:_|/(?:[a-z_]+/)?)([0-9]{6})")
_SCENE_ID = re.compile(r"[0-9]+/[0-9]+")
_AMBIGUOUS = -2

Preference = Literal["id", "name"] | None


class Images(NamedTuple):
    """The images of a data set."""

    ids: Array
    """(B,) int64 or text."""
    file_names: Sequence[str] | None = None
    """One for each image; "" where it is not known."""
    sizes: Array = None
    """(B, 2) int64 height and width of the photographs, or None."""


def images_of(detections: DetectionTable) -> Images:
    """A result's ids, and its file names if it has them."""
    return Images(detections.image_ids, _file_names(detections))


def photograph_sizes(detections: DetectionTable) -> Array:
    """(B, 2) height and width for a result that is not in network space, or None."""
    sizes = detections.image_shape
    sizes = detections.image_extras.get("image_hw") if sizes is None else sizes
    is_usable = sizes is not None and sizes.shape[1:] == (2,) and sizes.dtype.kind in "iuf"
    return sizes if is_usable else None


def _file_names(detections: DetectionTable) -> list[str] | None:
    if (column := _text_column(detections.image_extras)) is not None:
        return list(map(str, column.tolist()))
    if (column := _text_column(detections.row_extras)) is None or not len(detections):
        return None
    offsets = detections.image_offsets()
    used = np.flatnonzero(np.diff(offsets))
    first, last = column[offsets[used]].tolist(), column[offsets[used + 1] - 1].tolist()
    if first != last:  # Then they are the files of something else, such as crops.
        return None
    names = np.full(detections.image_count, "", object)
    names[used] = first
    return list(map(str, names.tolist()))


def _text_column(extras: Mapping[str, Array]) -> Array:
    for name, column in extras.items():
        if name.lower().replace("_", "") == "filename" and column.ndim == 1:
            return column if getattr(column.dtype, "kind", "") in ("U", "O") else None
    return None


def with_scenes(scenes: Array, ids: Array, image_index: Array) -> tuple[Array, Array]:
    """The ids SCENE/ID, in their order of appearance, and each row's index into them.

    `scenes` and `image_index` have a value for each row, and `ids` one for each image so far.
    """
    names, scene_index = np.unique(scenes, return_inverse=True)
    firsts, numbers = distinct(scene_index * len(ids) + image_index)
    pairs = zip(names[scene_index[firsts]].tolist(), ids[image_index[firsts]].tolist(), strict=True)
    return np.array([f"{scene}/{frame}" for scene, frame in pairs], str), numbers


def scene_and_frame(name: str) -> tuple[int, ...] | None:
    """(48, 1) for 48/1, 000048_000001 and test/000048/rgb/000001; None for other names."""
    value = _value(name)
    return value if value and len(value) == 2 else None


def without_scene(ids: Array) -> Array:
    """The frames alone if all ids are of one scene, and otherwise the ids as they are."""
    pairs = [scene_and_frame(str(name)) or (None, None) for name in ids.tolist()]
    scenes = {pair[0] for pair in pairs}
    lone = len(scenes) == 1 and None not in scenes
    return np.array([str(pair[1]) for pair in pairs]) if lone else ids


def name_of_file(path: str) -> str:
    """What a file's image is called: its stem, or SCENE/FRAME in the folders of a BOP data set."""
    folder, _, name = path.rpartition("/")
    stem, dot, _ = name.rpartition(".")
    stem = stem if dot and stem.strip(".") else name
    if len(stem) == 6 and (match := _BOP_NAME.fullmatch(f"{folder}/{stem}")):
        return f"{match[1]}/{stem}"
    return stem


def ids_from_stem(stem: str, count: int) -> Array:
    """The ids of an input that has none: its stem, or STEM/I if it holds several images."""
    return np.array([stem] if count == 1 else [f"{stem}/{i}" for i in range(count)], str)


def pick_ids(ids: Array, pattern: str) -> Array:
    """The part of each id that the pattern's first group matches, or else the whole pattern."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ConfigError(
            f"--id-pattern {pattern!r} is not a regular expression: {error}."
        ) from None
    picked = []
    for name in map(str, ids.tolist()):
        match = compiled.search(name)
        picked.append(match and match[min(compiled.groups, 1)])
        if not picked[-1]:
            raise InputError(f"--id-pattern {pattern!r} finds no id in the name {name!r}.")
    return np.array(picked, str)


class ImageMatcher:
    """Finds the images that ids and file names stand for. Build it once for many inputs.

    File names decide where both sides have them. An integer matches an id before a file's stem,
    and a name matches a stem before an id. After those come file names with other folders or
    extensions, and integer values, by which 000000005001 is 5001 and 000048_000001 is 48/1.
    Where one side is a single scene and the other has no scenes, frames are compared.
    """

    def __init__(self, images: Images) -> None:
        self.images = images
        self._by_tail: dict[int, dict[Hashable, int]] = {}

    def find(
        self, ids: Array, file_names: Sequence[str] | None = None, prefer: Preference = None
    ) -> Array:
        """The row of `images` for each id, or -1. An id that fits several is an InputError.

        `prefer` settles text that is one image's id and another's stem: "id" if a record stated
        it, and "name" if it is the name of a file.
        """
        if not file_names or not any(file_names) or not self._has_names:
            return self._rows(ids, prefer, strict=True)
        by_id = self._rows(ids, "id", strict=False)
        by_name = self._rows_of_files(file_names)
        named = np.array([bool(name) for name in file_names])
        if self.images.file_names is None:
            named = by_name >= 0
        elif not (by_name >= 0).any():
            warn(
                f"no file name, such as {max(file_names)!r}, is among those of the other side, "
                f"such as {max(self.images.file_names)!r}. Images are matched by id."
            )
            return self._rows(ids, prefer, strict=True)
        numbers = ids.dtype.kind == self.images.ids.dtype.kind == "i"
        disagree = (by_name >= 0) & (by_id != by_name) & (numbers | (by_id >= 0))
        for at in np.flatnonzero(disagree)[:1].tolist():
            warn(
                f"image ids and file names disagree: {file_names[at]!r} is image "
                f"{ids[at].item()!r} on one side and {self.images.ids[by_name[at]].item()!r} on "
                "the other. Images are matched by file name."
            )
        return np.where(named, by_name, np.maximum(by_id, -1))

    def match(
        self,
        ids: Array,
        source: str = "--images",
        file_names: Sequence[str] | None = None,
        prefer: Preference = None,
    ) -> Array:
        """As `find`, but an id without an image is an error too, and so are two for one image."""
        rows = self.find(ids, file_names, prefer)
        listed = rows.tolist()
        if -1 in listed:
            raise self._unknown(ids, file_names, np.flatnonzero(rows < 0).tolist(), source)
        if len(set(listed)) < len(listed):
            _refuse_twice(rows, ids, self.images.ids, source)
        return rows

    def stems_of(self, ids: Array) -> list[str]:
        """For ids of `images` itself, the stem of each one's file name, or ""."""
        rows = [self._by_id[composed(str(image_id))] for image_id in ids.tolist()]
        return [self._stems[row] if self.images.file_names else "" for row in rows]

    def _unknown(
        self, ids: Array, file_names: Sequence[str] | None, missing: list[int], source: str
    ) -> InputError:
        unknown = [(file_names and file_names[at]) or ids[at].item() for at in missing[:4]]
        known = _examples(self.images.ids[:4].tolist())
        if self.images.file_names and self.images.file_names[0]:
            known += f", with file names such as {self.images.file_names[0]!r}"
        return InputError(
            f"{len(missing)} of {len(ids)} image ids are not in {source}: {_examples(unknown)}. "
            f"Its ids are {known}. If an id is part of a longer name, give --id-pattern."
        )

    def _rows(self, ids: Array, prefer: Preference, strict: bool) -> Array:
        listed = ids.tolist()
        if ids.dtype.kind in "iu":
            exact = self._by_number if self.images.ids.dtype.kind in "iu" else {}
            rows = [exact[n] if n in exact else self._row(str(n), "id", False) for n in listed]
        else:
            rows = [self._row(composed(str(name)), prefer, strict) for name in listed]
        if -1 in rows and max(rows) < 0:
            rows = self._rows_of_frames(ids) or rows
        if strict:
            _refuse_ambiguous(rows, listed)
        return np.array(rows, np.int64)

    def _row(self, name: str, prefer: Preference, warns: bool) -> int:
        by_id, by_stem = self._by_id.get(name, -1), self._by_stem.get(name, -1)
        if by_id != by_stem and -1 not in (by_id, by_stem):
            is_id = prefer == "id" or (prefer is None and self.images.ids.dtype.kind == "U")
            if is_id and warns:
                warn(
                    f"{name!r} is the id of one image and the file name of another. "
                    "It is taken for the id."
                )
            return by_id if is_id else by_stem
        if by_id != -1 or by_stem != -1:
            return by_stem if by_id == -1 else by_id
        row = self._row_of_file(name, is_file=False)
        return self._by_value.get(_value(without_image_extension(name)), -1) if row == -1 else row

    def _rows_of_files(self, file_names: Sequence[str]) -> Array:
        rows = [self._row_of_file(composed(name), is_file=True) for name in file_names]
        _refuse_ambiguous(rows, file_names)
        return np.array(rows, np.int64)

    def _row_of_file(self, name: str, is_file: bool) -> int:
        """The image whose path ends most like this one."""
        path = name.replace("\\", "/")
        if path in self._by_path:
            return self._by_path[path]
        bare = without_image_extension(path)
        parts = bare.split("/")
        # The number that ends 48/1 or STEM/0 names nothing without what comes before it.
        whole_only = not is_file and bare == path and parts[-1].isdecimal()
        for depth in range(len(parts), len(parts) - 1 if whole_only else 0, -1):
            row = self._tails(depth).get("/".join(parts[-depth:]), -1)
            if row != -1:
                elsewhere = depth < len(parts) and parts[-depth - 1] in self._folders
                deeper = row >= 0 and self._bare_paths[row].count("/") >= depth
                return -1 if elsewhere and deeper else row
        return -1

    def _rows_of_frames(self, ids: Array) -> list[int] | None:
        """A file of one BOP scene may not say which scene it is."""
        if self._has_scenes:
            return [self._by_frame.get(_value(str(name)), -1) for name in ids.tolist()]
        frames = without_scene(ids)
        is_batch = len(ids) > 1 and str(ids[0]).endswith("/0") and _counts_up(frames)  # STEM/I
        if frames is ids or is_batch:
            return None
        return [self._by_value.get(_value(frame), -1) for frame in frames.tolist()]

    def _tails(self, depth: int) -> dict[Hashable, int]:
        if depth not in self._by_tail:
            split = (path.rsplit("/", depth)[-depth:] for path in self._bare_paths)
            self._by_tail[depth] = _index("/".join(parts) for parts in split)
        return self._by_tail[depth]

    @cached_property
    def _has_names(self) -> bool:
        names = self.images.file_names
        return self.images.ids.dtype.kind == "U" if names is None else any(names)

    @cached_property
    def _has_scenes(self) -> bool:
        return any(map(scene_and_frame, self._ids))

    @cached_property
    def _ids(self) -> list[str]:
        return [composed(str(image_id)) for image_id in self.images.ids.tolist()]

    @cached_property
    def _paths(self) -> list[str]:
        """Without file names, ids of text stand for them, but for those such as 48/1."""
        ids = self._ids if self._has_names else ()
        names = self.images.file_names or ["" if _SCENE_ID.fullmatch(n) else n for n in ids]
        return [composed(name).replace("\\", "/") for name in names]

    @cached_property
    def _bare_paths(self) -> list[str]:
        strip = _without_extension if self.images.file_names else without_image_extension
        return list(map(strip, self._paths))

    @cached_property
    def _stems(self) -> list[str]:
        paths = self._bare_paths if self.images.file_names else ()
        return [path.rpartition("/")[2] for path in paths]

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for path in self._bare_paths for folder in path.split("/")[-2:-1]}

    @cached_property
    def _by_number(self) -> dict[Hashable, int]:
        return _index(self.images.ids.tolist())

    @cached_property
    def _by_id(self) -> dict[Hashable, int]:
        return _index(self._ids)

    @cached_property
    def _by_stem(self) -> dict[Hashable, int]:
        return _index(self._stems)

    @cached_property
    def _by_path(self) -> dict[Hashable, int]:
        return _index(path.rpartition("/")[2] for path in self._paths) | _index(self._paths)

    @cached_property
    def _by_frame(self) -> dict[Hashable, int]:
        return _index(_value(str(name)) for name in without_scene(self.images.ids).tolist())

    @cached_property
    def _by_value(self) -> dict[Hashable, int]:
        stems = (p if _value(p) else p.rpartition("/")[2] for p in self._bare_paths)
        return _index(map(_value, stems)) | _index(map(_value, self._ids))


def row_of_image(detections: DetectionTable, image_id: Any) -> int:
    """The row of `image_ids` that an id or a file name stands for."""
    wanted, ids = to_numpy(image_id).reshape(-1), detections.image_ids
    if len(wanted) != 1 or wanted.dtype.kind not in "iuU":
        raise InputError(f"an image id is a whole number or text, got {image_id!r:.60}.")
    if wanted.dtype.kind == ids.dtype.kind and len(rows := np.flatnonzero(ids == wanted)) == 1:
        return int(rows[0])
    row = int(ImageMatcher(images_of(detections)).find(wanted, prefer="id")[0])
    if row < 0:
        raise InputError(
            f"there is no image {wanted.item()!r}. The ids are {_examples(ids[:4].tolist())}."
        )
    return row


def match_images(ids: Array, images: Images, source: str = "--images") -> Array:
    """The row of `images` for each id. See `ImageMatcher`; `source` names `images` in errors."""
    return ImageMatcher(images).match(ids, source)


def common_images(sides: Sequence[Images]) -> tuple[Images, list[Array]]:
    """Each image once, as the first side that has it calls it; and each side's rows among them."""
    ids, names = sides[0].ids[:0], list[str]()
    rows = []
    for side in sides:
        firsts, numbers = distinct(side.ids)
        own_ids = side.ids[firsts]
        own_names = [side.file_names[at] if side.file_names else "" for at in firsts.tolist()]
        known = Images(ids, names if any(names) else None)
        found = ImageMatcher(known).find(own_ids, own_names) if len(ids) else -1 + 0 * firsts
        _refuse_twice(found, own_ids, ids, "the other side")
        new = np.flatnonzero(found < 0)
        found[new] = len(ids) + np.arange(len(new))
        if len(new):
            ids = np.concatenate([ids, own_ids[new]]) if len(ids) else own_ids[new]
            names += [own_names[at] for at in new.tolist()]
        rows.append(found[numbers])
    return Images(ids, names if any(names) else None), rows


def image_key(image_id: int | str) -> Hashable:
    """Equal for ids that differ only in leading zeros or in the extension of an image file."""
    name = without_image_extension(composed(str(image_id)))
    return _value(name) or name


def on_images(detections: Table, ids: Array, rows: Array) -> Table:
    """A NumPy result on the list of images `ids`, in which its own are at `rows`.

    An image whose row is -1 is left out. Sizes and image extras are kept if every image has them.
    """
    kept = np.flatnonzero(rows >= 0)
    order = kept[np.argsort(rows[kept], kind="stable")]
    offsets = detections.image_offsets()
    counts = np.diff(offsets)[order]
    if len(order) < len(rows) or (np.diff(order[counts > 0]) < 0).any():
        shift = offsets[order] - (np.cumsum(counts) - counts)
        detections = detections.reordered(np.arange(counts.sum()) + shift.repeat(counts))
    complete = np.array_equal(rows[order], np.arange(len(ids)))
    shape = detections.image_shape if complete else None
    return detections.replace(
        image_index=rows[order].repeat(counts),
        image_ids=ids,
        image_shape=None if shape is None else shape[order],
        image_extras={n: a[order] for n, a in detections.image_extras.items() if complete},
    )


def distinct(ids: Array) -> tuple[Array, Array]:
    """Where each id first occurs, in that order; and which of those each of `ids` is."""
    _, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[numbers].astype(np.int64)


def composed(name: str) -> str:
    """One spelling for accented letters, which macOS keeps apart from their accents."""
    if name.isascii():
        return name
    from unicodedata import normalize

    return normalize("NFC", name)


def without_image_extension(name: str) -> str:
    """The end of v1.2 or of left.cam is part of the name."""
    return name[: name.rindex(".")] if name.lower().endswith(IMAGE_EXTENSIONS) else name


def _without_extension(path: str) -> str:
    bare, dot, extension = path.rpartition(".")
    return bare if dot and extension[:1].isalpha() and "/" not in extension else path


def _counts_up(frames: Array) -> bool:
    return bool(frames.tolist() == list(map(str, range(len(frames)))))


def _index(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    listed = list(keys)
    rows = dict(zip(listed, range(len(listed)), strict=True))
    if len(rows) < len(listed):
        rows |= {key: _AMBIGUOUS for row, key in enumerate(listed) if rows[key] != row}
    rows.pop(None, None)
    rows.pop("", None)
    return rows


def _value(name: str) -> tuple[int, ...] | None:
    if _INTEGERS.fullmatch(name):
        return tuple(map(int, name.split("/")))
    match = _BOP_NAME.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


def _refuse_ambiguous(rows: list[int], names: Sequence[Any]) -> None:
    if _AMBIGUOUS in rows:
        raise InputError(
            f"the image id {names[rows.index(_AMBIGUOUS)]!r} is ambiguous: several images have "
            "that name or number. Store image_ids in the input."
        )


def _refuse_twice(rows: Array, ids: Array, known: Array, source: str) -> None:
    firsts, numbers = distinct(rows)
    for second in np.flatnonzero((firsts[numbers] != np.arange(len(rows))) & (rows >= 0)):
        raise InputError(
            f"the ids {ids[firsts[numbers[second]]].item()!r} and {ids[second].item()!r} are "
            f"both image {known[rows[second]].item()!r} of {source}."
        )


def _examples(values: list[Any]) -> str:
    shown = (f"{value!r:.60}" for value in values[:3])
    return ", ".join(shown) + " and others" * (len(values) > 3) or "none"
