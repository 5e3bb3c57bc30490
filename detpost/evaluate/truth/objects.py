"""From the objects that a reader gives to ground truth: its classes, and its usual metric."""

from dataclasses import replace

from detpost.base.errors import warn
from detpost.detections import Detections
from detpost.detections.classes import ClassMatcher, classes_of, used_labels
from detpost.evaluate.truth.truth import Truth
from detpost.formats.text import records

# A subset of a benchmark may lack a class that a detector of that benchmark still reports.
_BENCHMARKS = {
    "dota": """plane baseball-diamond bridge ground-track-field small-vehicle large-vehicle ship
        tennis-court basketball-court storage-tank soccer-ball-field roundabout harbor
        swimming-pool helicopter container-crane airport helipad""",
    "voc": """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse
        motorbike person pottedplant sheep sofa train tvmonitor""",
    "kitti": "Car Pedestrian Cyclist Van Truck Person_sitting Tram Misc DontCare",
}


def truth_of(objects: Detections, format: str, classes: dict[int, str] | None = None) -> Truth:
    """Scores are not looked at. The row extras iscrowd, difficult and area are."""
    if (objects.scores < 0.5).any() and objects.scores.min() < objects.scores.max():
        warn(
            f"the ground truth is a result with scores down to {objects.scores.min():.3g}, and "
            "every row counts as an object. Filter it first, or are RESULTS and --gt swapped?"
        )
    objects = records.forget(objects)
    if objects.poses is not None:
        metric = "pose"
    elif objects.box_format == "box3d":
        metric = "kitti"
    elif objects.box_format != "xyxy" and format != "yolo":
        metric = "dota"
    elif format == "kitti" and "alpha" not in objects.row_extras:  # Read with --gt-columns.
        metric = "coco"
    else:
        metric = format if format in _BENCHMARKS else "coco"
    names = classes_of(objects)
    if names:
        names = {label: str(label) for label in used_labels(objects.labels).tolist()} | names
    truth = Truth(objects, dict(sorted(names.items())), metric, objects.numbered)
    if classes:
        return truth.with_classes(classes)
    usual = dict(enumerate(_BENCHMARKS.get(format, "").split()))
    find = ClassMatcher(usual).find
    if usual and not truth.numbered and all(find(names[n]) is not None for n in truth.occupied):
        return replace(truth.with_classes(usual), numbered=False)
    return truth
