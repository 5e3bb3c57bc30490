"""A data set's list of classes, for truth that does not carry one."""

from pathlib import Path

from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.text import parse_json, read_text
from detpost.formats.images import coco_categories
from detpost.formats.text.yolo import listed_classes


def read_classes(path: FilePath) -> dict[int, str]:
    """Each label with its name.

    The file has a name on each line, from label 0; or is YAML with `names`, as a YOLO data set
    has; or is COCO JSON with `categories`.
    """
    with reading(path):
        text, ending = read_text(path), Path(path).suffix.lower()
        try:
            if ending in (".yaml", ".yml"):
                from detpost.pipeline.yaml_tree import parse_yaml

                names = parse_yaml(text, str(path))["names"]
            elif ending == ".json":
                names = coco_categories(parse_json(text))
            else:
                names = listed_classes(text)
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            classes = {int(label): str(name) for label, name in pairs}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            classes = {}
        if not classes:
            raise InputError(
                "it lists no classes. Give a name on each line, YAML with 'names', or COCO JSON "
                "with 'categories'."
            )
        return classes
