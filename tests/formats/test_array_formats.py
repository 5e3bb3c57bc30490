""".npy, .safetensors and .pt inputs."""

import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from made_files import entry, safetensors

from detpost import InputError
from detpost.formats import folder_format, read_arrays


def lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


def test_npy_files_and_folders(tmp_path):
    np.save(tmp_path / "boxes.npy", [[1, 2, 3, 4]])
    np.save(tmp_path / "scores.npy", [0.5])
    (tmp_path / "._scores.npy").write_bytes(b"from macOS")
    assert lists(read_arrays(tmp_path)) == {"boxes": [[1, 2, 3, 4]], "scores": [0.5]}
    assert lists(read_arrays(tmp_path / "scores.npy")) == {"arr_0": [0.5]}
    np.save(tmp_path / "meta.npy", {"a": 1})
    with pytest.raises(InputError, match=r"meta\.npy: .*never unpickled"):
        read_arrays(tmp_path)


@pytest.mark.parametrize(
    ("names", "format"),
    [
        (["scores_0.npy", "deltas_0.npy", "config.yaml"], "npy"),
        (["pred_0.npy", "pred_1.npy"], None),
        (["label.npy", "vertex.npy"], "npy"),
        (["000001.npy", "000002.npy"], None),
        (["a.npz", "b.npz", "notes.txt"], None),
        (["TASK1_ship.TXT", "readme.txt"], "dota"),
        (["a.txt", "a.jpg"], "yolo"),
        ([], None),
    ],
)
def test_which_folders_are_one_input(tmp_path, names, format):
    for name in names:
        (tmp_path / name).touch()
    assert folder_format(tmp_path) == format


def test_safetensors_with_bfloat16_and_unaligned_data(tmp_path):
    header = {
        "__metadata__": {"format": "pt"},
        "flag": entry("U8", [], 0, 1),
        "scores": entry("BF16", [1, 2], 1, 5),
        "none": entry("F32", [0, 4], 5, 5),
        "ids": entry("I64", [1], 5, 13),
    }
    (tmp_path / "a").write_bytes(safetensors(header, struct.pack("<BHHq", 1, 0x3FC0, 0xC000, -7)))
    arrays = read_arrays(tmp_path / "a")
    assert lists(arrays) == {"flag": 1, "scores": [[1.5, -2]], "none": [], "ids": [-7]}
    assert arrays["scores"].dtype == np.float32 and arrays["ids"].flags.aligned


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (struct.pack("<Q", 2**60) + b"{}", "cut short"),
        (safetensors({"a": entry("F32", [2], 0, 8)}, bytes(7)), "cut short"),
        (safetensors({"a": entry("U8", [2], 0, 2), "b": entry("U8", [2], 0, 2)}, b"12"), "offset"),
        (safetensors({"a": entry("F32", [2**40], 0, 4)}, bytes(4)), "damaged"),
        (safetensors({"a": entry("F8_E4M3", [1], 0, 1)}, b"1"), "F8_E4M3"),
        (safetensors({"a": entry("U8", ["1"], 0, 1)}, b"1"), "header"),
        (safetensors({"a": entry("U8", [1] * 99, 0, 1)}, b"1"), "array 'a'"),
    ],
    ids=range(7),
)
def test_bad_safetensors(tmp_path, data, message):
    (tmp_path / "a.safetensors").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_arrays(tmp_path / "a.safetensors")


def test_control_characters_of_a_file_are_escaped_in_its_message(tmp_path):
    (tmp_path / "a.safetensors").write_bytes(safetensors({"a": entry("\n\x1b", [], 0, 1)}, b"0"))
    with pytest.raises(InputError) as raised:
        read_arrays(tmp_path / "a.safetensors")
    assert r"\n\x1b" in str(raised.value) and str(raised.value).isprintable()


def test_pt_files_are_flattened(tmp_path):
    torch = pytest.importorskip("torch")
    half = torch.tensor([1.5], dtype=torch.bfloat16, requires_grad=True)
    torch.save({"scores": [half, half * 2], "image_ids": ["a"], "loss": None}, tmp_path / "a.pt")
    expected = {"scores_0": [1.5], "scores_1": [3], "image_ids": ["a"]}
    assert lists(read_arrays(tmp_path / "a.pt")) == expected
    torch.save(half, tmp_path / "unnamed")
    assert lists(read_arrays(tmp_path / "unnamed")) == {"arr_0": [1.5]}


def test_bad_pt_files_are_refused_and_never_run(tmp_path):
    torch = pytest.importorskip("torch")

    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    loop = []
    loop.append(loop)
    cases = [(Touch(), "never loaded"), (loop, "nests"), (torch.ones(1).expand(2**32), "inflate")]
    for content, message in cases:
        torch.save(content, tmp_path / "a.pt")
        with pytest.raises(InputError, match=message):
            read_arrays(tmp_path / "a.pt")
    (tmp_path / "a.pt").write_bytes((tmp_path / "a.pt").read_bytes()[:200])
    with pytest.raises(InputError, match="torch cannot read it"):
        read_arrays(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [4, 5])
def test_a_newer_pickle_protocol_is_not_called_damage(tmp_path, protocol, zipped):
    torch = pytest.importorskip("torch")
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save(torch.ones(2), tmp_path / "a.pt", **options)
    with pytest.raises(InputError, match=f"pickle protocol {protocol}.*without pickle_protocol"):
        read_arrays(tmp_path / "a.pt")


@pytest.mark.parametrize("version", ["1.13.1", "2.5.1+cu121", "2.9.1", "2.10.0a0+git1234"])
def test_pt_files_are_not_opened_by_a_flawed_torch(tmp_path, monkeypatch, version):
    torch = pytest.importorskip("torch")
    torch.save(torch.ones(2), tmp_path / "a.pt")
    monkeypatch.setattr(torch, "__version__", "2.10.0+cpu")
    assert lists(read_arrays(tmp_path / "a.pt")) == {"arr_0": [1, 1]}
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.delattr(torch, "load")
    with pytest.raises(InputError, match=r"Install torch 2\.10 or later"):
        read_arrays(tmp_path / "a.pt")


def test_reading_a_pt_file_leaves_other_threads_their_warnings(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.save(torch.ones(2), tmp_path / "a.pt")
    load = torch.load

    def load_while_another_thread_warns(*arguments, **options):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(warnings.warn, "from elsewhere").result()
        return load(*arguments, **options)

    monkeypatch.setattr(torch, "load", load_while_another_thread_warns)
    with pytest.warns(UserWarning, match="from elsewhere"):
        read_arrays(tmp_path / "a.pt")
