"""Files to bytes: compressed ones, and their limits."""

import gzip
import lzma

import pytest
from made_files import RECORD_FILES
from made_results import assert_same

from detpost import InputError
from detpost.base import limits
from detpost.base.text import read_bytes
from detpost.formats import read_detections

PACKERS = {".gz": gzip.compress, ".XZ": lzma.compress}


@pytest.mark.parametrize("ending", PACKERS)
@pytest.mark.parametrize("name", RECORD_FILES)
def test_a_compressed_file_reads_like_the_plain_one(tmp_path, name, ending):
    start, records, end = RECORD_FILES[name]
    data = (start + "".join(records) + end).encode()
    (tmp_path / name).write_bytes(data)
    (tmp_path / (name + ending)).write_bytes(PACKERS[ending](data))
    assert_same(read_detections(tmp_path / (name + ending)), read_detections(tmp_path / name))


@pytest.mark.parametrize("ending", PACKERS)
def test_a_damaged_compressed_file(tmp_path, ending):
    packed, path = PACKERS[ending](b"[]" * 99), tmp_path / f"a.json{ending}"
    for data in (packed[:-5], packed[:20] + b"\xff" * 9 + packed[29:], b"[]"):
        path.write_bytes(data)
        with pytest.raises(InputError, match=f"not a whole {ending.lower()} file"):
            read_bytes(path)


@pytest.mark.parametrize("ending", PACKERS)
def test_the_inflated_size_is_limited(tmp_path, monkeypatch, ending):
    (path := tmp_path / f"a.json{ending}").write_bytes(PACKERS[ending](b" " * 2**22))
    with monkeypatch.context() as patch:
        patch.setenv("DETPOST_MAX_TEXT_BYTES", "1M")
        with pytest.raises(InputError, match="DETPOST_MAX_TEXT_BYTES"):
            read_bytes(path)
    monkeypatch.setattr(limits, "INFLATION_ALLOWANCE", 2**20)
    with pytest.raises(InputError, match="DETPOST_MAX_INFLATION"):
        read_bytes(path)
