"""A data set's list of classes, for truth that does not carry one."""

from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.text import parse_json, plain_name, read_text
from detpost.formats.catalog import data_file
from detpost.formats.images import coco_categories
from detpost.formats.labels.data_yaml import read_data_set
from detpost.formats.text.yolo import listed_classes


def read_classes(path: FilePath) -> dict[int, str]:
    """Each label with its name.

    The file has a name on each line, from label 0; or is YAML with `names`, as a YOLO data set
    has; or is COCO JSON with `categories`.
    """
    with reading(path):
        if described := data_file(path):
            classes = {
                n: name for n, name in enumerate(read_data_set(described).names or ()) if name
            }
        elif plain_name(path).lower().endswith(".json"):
            classes = coco_categories(parse_json(read_text(path)))
        else:
            classes = dict(enumerate(listed_classes(read_text(path))))
        if not classes:
            raise InputError(
                "it lists no classes. Give a name on each line, YAML with 'names', or COCO JSON "
                "with 'categories'."
            )
        return classes
