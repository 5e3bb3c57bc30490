"""The .npz reader against NumPy's, and on files that lie."""

import io
import struct
import subprocess
import sys
import warnings
import zipfile
import zlib

import numpy as np
import pytest

from detpost import ConfigError, InputError
from detpost.base import limits
from detpost.base.npz import zip
from detpost.base.npz.reader import read_npz
from detpost.formats import read_arrays

ARRAYS = {
    "half": np.arange(24, dtype=np.float16).reshape(2, 3, 4),
    "big_endian": np.arange(5, dtype=">f8"),
    "fortran": np.asfortranarray(np.arange(6).reshape(2, 3)),
    "flags": np.array([True, False]),
    "none": np.zeros((0, 4), np.float32),
    "scalar": np.float32(2),
    "名前": np.array(["a", "日本"]),
    "bytes": np.array([b"xy"]),
    "large": np.random.default_rng(0).random(20_000),
}


def saved(save=np.savez, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npy(shape, data=b"", descr="<f4"):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


def archive(*members, method=zipfile.ZIP_STORED, name="boxes.npy"):
    with warnings.catch_warnings(), zipfile.ZipFile(file := io.BytesIO(), "w", method) as zipped:
        warnings.simplefilter("ignore")  # Of the name that is there twice.
        for member in members:
            zipped.writestr(name, member)
    return file.getvalue()


def with_claims(data, **claims):
    """The archive with other values in the directory entry of its last member."""
    data, at = bytearray(data), data.rindex(b"PK\x01\x02")
    for name, value in claims.items():
        struct.pack_into("<I", data, at + {"method": 10, "stored": 20, "size": 24}[name], value)
    return bytes(data)


def bomb(size):
    """A header and `size` zeros, deflated by repeating one flushed block."""
    header, deflater = npy((size // 4,)), zlib.compressobj(9, wbits=-15)
    start = deflater.compress(header) + deflater.flush(zlib.Z_FULL_FLUSH)
    block = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    stream = start + block * (size >> 20) + deflater.flush()
    return with_claims(archive(stream), method=8, size=len(header) + size)


GOOD = saved(boxes=np.ones((20, 4), np.float32))
BAD = {
    "empty": (b"", "the file is empty"),
    "text": (b"x1,y1,x2,y2\n" * 9, "not an .npz file"),
    "truncated": (GOOD[:300], "cut short"),
    "flipped_bit": (GOOD[:300] + bytes([GOOD[300] ^ 1]) + GOOD[301:], "checksum"),
    "objects": (saved(boxes=np.array([{}, None])), "never unpickled"),
    "records": (saved(boxes=np.zeros(1, "f4,O")), "record array"),
    "short": (archive(npy((2, 4), bytes(31))), "needs 32 bytes, but it has 31"),
    "long": (archive(npy((2, 4), bytes(33))), "needs 32 bytes, but it has 33"),
    "negative": (archive(npy((-1, -4), bytes(16))), "impossible"),
    "overflowing": (archive(npy((2**62, 4))), "impossible"),
    "overflowing_but_empty": (archive(npy((2**40, 0))), "DETPOST_MAX_ARRAY_BYTES"),
    "terabyte": (archive(npy((2**36, 4))), "needs 1,099,511,627,776 bytes"),
    "lying_directory": (with_claims(GOOD, size=2**27, stored=2**27), "more than the file has"),
    "twice": (archive(npy((0,)), npy((0,))), "two arrays of this name"),
    "bomb": (bomb(2**31), "DETPOST_MAX_INFLATION"),
    "hidden_bomb": (with_claims(bomb(2**31), size=1000), "does not inflate to the 1,000 bytes"),
    "code_in_header": (archive(npy("(__import__('os').getpid(),)")), "header"),
    "bzip2": (archive(npy((0,)), method=zipfile.ZIP_BZIP2), "other than deflate"),
    "no_arrays": (archive(b"hello", name="README"), "without any .npy"),
    "not_unicode": (archive(npy((1,), b"\xff" * 4, "<U1")), "not Unicode"),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_are_numpys_aligned_and_writable(save):
    arrays = read_npz(io.BytesIO(saved(save, **ARRAYS)))
    assert list(arrays) == list(ARRAYS)
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.aligned and array.flags.writeable


def test_a_huge_array_is_inflated_in_steps(monkeypatch):
    monkeypatch.setattr(zip, "_ONE_STEP_BYTES", 0)
    monkeypatch.setattr(zip, "_STEP_BYTES", 1000)
    expected = ARRAYS | {"zeros": np.zeros(50_000)}
    data = saved(np.savez_compressed, **expected)
    for name, array in read_npz(io.BytesIO(data)).items():
        np.testing.assert_array_equal(array, expected[name], strict=True)
    for damaged in (BAD["hidden_bomb"][0], data[:9000] + bytes(50) + data[9050:]):
        with pytest.raises(InputError, match="damaged"):
            read_npz(io.BytesIO(damaged))


def test_other_zip_writers(monkeypatch):
    class Pipe(io.BytesIO):  # Makes zipfile put each member's sizes after its data.
        def seek(self, *args):
            raise OSError

    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(pipe := Pipe(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.comment = b"c" * 5000
        zipped.writestr("notes.txt", "ignored")
        zipped.writestr("__MACOSX/._x.npy", "ignored")
        zipped.writestr("x.npy", npy("(1L,)", struct.pack("<d", 1.5), "<f8"))
    arrays = read_npz(io.BytesIO(pipe.getvalue()))
    assert {name: array.tolist() for name, array in arrays.items()} == {"x": [1.5]}
    assert arrays["x"].flags.aligned


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_in_one_line(tmp_path, name):
    data, message = BAD[name]
    (tmp_path / "bad.npz").write_bytes(data)
    with pytest.raises(InputError, match=rf"bad\.npz: .*{message}") as error:
        read_arrays(tmp_path / "bad.npz")
    assert "\n" not in str(error.value)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_bad_files_are_refused_without_taking_memory(tmp_path):
    for name, (data, _) in BAD.items():
        (tmp_path / f"{name}.npz").write_bytes(data)
    script = """if True:
        import resource, sys
        from detpost import InputError
        from detpost.formats import read_arrays
        cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**26
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for path in sys.argv[1:]:
            try:
                read_arrays(path)
            except InputError as error:
                print(error)
    """
    command = [sys.executable, "-c", script, *tmp_path.iterdir()]
    output = subprocess.run(
        command, capture_output=True, text=True, check=True, cwd=tmp_path
    ).stdout
    assert len(output.splitlines()) == len(BAD)
    assert "not enough memory" not in output


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_no_flipped_bit_or_cut_changes_what_is_read(save):
    data = saved(save, a=np.arange(3), b=np.float32(2))
    damaged = [data[:length] for length in range(len(data))]
    for at in range(len(data)):
        damaged += [data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for bit in range(8)]
    for variant in damaged:
        try:
            arrays = read_npz(io.BytesIO(variant))
        except InputError:
            continue
        assert {name: a.tolist() for name, a in arrays.items()} == {"a": [0, 1, 2], "b": 2}


def test_limits_can_be_moved(monkeypatch):
    data = saved(np.savez_compressed, a=np.zeros(2**17), b=[1])
    monkeypatch.setattr(limits, "INFLATION_ALLOWANCE", 0)
    monkeypatch.setenv("DETPOST_MAX_INFLATION", "2000")
    for name, low, high in [
        ("ARRAY_BYTES", "1M", "2 MiB"),
        ("ARRAYS", 1, 2),
        ("INFLATION", 99, "2k"),
    ]:
        monkeypatch.setenv(f"DETPOST_MAX_{name}", str(low))
        with pytest.raises(InputError, match=f"raise the environment variable DETPOST_MAX_{name}"):
            read_npz(io.BytesIO(data))
        monkeypatch.setenv(f"DETPOST_MAX_{name}", str(high))
        assert len(read_npz(io.BytesIO(data))) == 2
    monkeypatch.setenv("DETPOST_MAX_ARRAYS", "many")
    with pytest.raises(ConfigError, match="DETPOST_MAX_ARRAYS must be a whole number"):
        read_npz(io.BytesIO(data))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_array_is_known_by_its_content_and_not_by_macos_clutter(method):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as zipped:
        for name in ("labels", "row.depth", "__MACOSX/labels"):
            zipped.writestr(name, npy("(1,)", struct.pack("<d", 1.5), "<f8"))
        for name in ("._labels.npy", ".DS_Store", "folder/", "README"):
            zipped.writestr(name, "" if name[-1] == "/" else "no array")
    arrays = read_npz(file)
    assert {name: a.tolist() for name, a in arrays.items()} == {"labels": [1.5], "row.depth": [1.5]}
