"""The sources of --images, and how names are matched to their images."""

import json

import numpy as np
import pytest

from detpost import ConfigError, InputError
from detpost.formats import Images, match_images, name_images, pick_ids, read_images

IMAGES = Images(
    np.array([5001, 7, 9, 10, 11, 12]),
    ["val/000000005001.jpg", "café 1.jpg", "7.png", "a/x.jpg", "b\\x.jpg", "v1.2.jpg"],
)


@pytest.mark.parametrize(
    ("image_id", "row"),
    [
        ("000000005001", 0),
        ("05001", 0),
        (5001, 0),
        ("cafe\u0301 1", 1),
        ("café 1.jpg", 1),
        ("7", 2),  # A name goes by the file's stem first,
        (7, 1),  # and a number by the id.
        ("b/x", 4),
        ("v1.2", 5),
    ],
)
def test_an_id_finds_its_image(image_id, row):
    assert match_images(np.array([image_id]), IMAGES).tolist() == [row]


def test_text_ids_match_by_value_too():
    images = Images(np.array(["48/1", "007"]))
    assert match_images(np.array(["7", "000048/000001"]), images).tolist() == [1, 0]
    assert match_images(np.array([7]), images).tolist() == [1]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["x"], "'x' is ambiguous"),
        (["5001", "05001"], "'5001' and '05001' are both image 5001"),
        (["out_5001"], "not in --images: 'out_5001'. Its ids are 5001, 7, 9.*--id-pattern"),
    ],
)
def test_ids_that_do_not_match_one_to_one(ids, message):
    with pytest.raises(InputError, match=message):
        match_images(np.array(ids), IMAGES)


def test_names_and_patterns():
    assert name_images("dumps/a.b.npz", 1).tolist() == ["a.b"]
    assert name_images("dumps/a.npz", 2).tolist() == ["a/0", "a/1"]
    names = np.array(["run2_val_0042"])
    assert pick_ids(names, r"val_(\d+)").tolist() == pick_ids(names, r"\d+$").tolist() == ["0042"]
    with pytest.raises(InputError, match="finds no id in the name 'run2_val_0042'"):
        pick_ids(names, "test")
    with pytest.raises(ConfigError, match="not a regular expression"):
        pick_ids(names, "(")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"images": [{"id": 7, "file_name": "a b.jpg", "width": 64, "height": 48}]}),
        '{"Images": [{"ID": "7", "File_Name": "a b.jpg", "Width": "64", "Height": "48"}]}',
        "Our images\nWidth;Height;Filename;Image ID\n64,0;48;a b.jpg;7\n",
    ],
)
def test_lists_of_images(tmp_path, text):
    (tmp_path / "images").write_text(text, encoding="utf-16")
    ids, names, sizes = read_images(tmp_path / "images")
    assert (ids.tolist(), list(names), sizes.tolist()) == ([7], ["a b.jpg"], [[48, 64]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,width,height\n1,2,3\n1,2,3", "line 3: the id 1 occurs twice"),
        ("id,width,height\n1,0,3", "line 2: height and width must be positive"),
        ('{"annotations": []}', 'no list of "images"'),
    ],
)
def test_bad_lists_of_images(tmp_path, text, message):
    (tmp_path / "images").write_text(text)
    with pytest.raises(InputError, match=message):
        read_images(tmp_path / "images")


def test_a_folder_gives_sizes_as_shown(tmp_path):
    from PIL import Image

    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter.
    Image.new("L", (8, 4)).save(tmp_path / "007.PNG")
    Image.new("L", (8, 4)).save(tmp_path / "turned.jpg", exif=exif)
    ids, _, sizes = read_images(tmp_path)
    assert (ids.tolist(), sizes.tolist()) == (["007", "turned"], [[4, 8], [8, 4]])
    (tmp_path / "z.jpg").write_text("no image")
    with pytest.raises(InputError, match=r"z\.jpg: "):
        read_images(tmp_path)
