"""Files that are no input are named for what they are."""

import bz2
import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from commandline import invoke
from PIL import Image

TABLE = "x1,y1,x2,y2,name\n1,2,3,4,é\n"


def picture(format):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), format)
    return file.getvalue()


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, TABLE)
    return file.getvalue()


FILES = {
    "a.jpg": (picture("JPEG"), "a JPEG image. detpost reads the arrays"),
    "a.png": (picture("PNG"), "a PNG image"),
    **{f"a.{name}": (picture(name), "--images") for name in ("gif", "tiff", "bmp")},
    "a.pkl": (pickle.dumps({"boxes": np.ones(4)}), "a pickle, which detpost never loads"),
    "a.csv.bz2": (bz2.compress(TABLE.encode()), "compressed. Unpack"),
    "gzipped.csv": (gzip.compress(TABLE.encode()), "compressed. Unpack"),
    "a.tar": (tarfile.TarInfo("a.csv").tobuf(), "a tar archive"),
    "a.zip": (zipped("a.csv"), "a ZIP file without any .npy arrays"),
    "a.bin": (np.linspace(0, 1, 999, dtype="f4").tobytes(), "not text, nor in a binary format"),
    "a.yaml": (b"# Mine\nstages:\n  - nms\n", "Pass it with --config"),
    "windows.csv": (TABLE.encode("cp1252"), "Save the file as UTF-8"),
    "cut.csv": (TABLE.encode("utf-16")[:-1], "is not UTF-16"),
}


@pytest.mark.parametrize("command", ["inspect", "nms"])
@pytest.mark.parametrize("name", FILES)
def test_the_message_says_what_the_file_is(tmp_path, command, name):
    content, message = FILES[name]
    (tmp_path / name).write_bytes(content)
    assert message in invoke(command, tmp_path / name, status=1).stderr
    assert message in invoke(command, "-", stdin=content, status=1).stderr


@pytest.mark.parametrize(("flag", "status"), [("--config", 2), ("--images", 1)])
def test_arrays_in_the_place_of_a_text_file(sample_data, flag, status):
    arrays = sample_data / "rpn.npz"
    assert "is not UTF-8 text" in invoke("proposals", arrays, flag, arrays, status=status).stderr
