"""Arrays and detections in and out of files. Each format is imported when it is first used."""

from detpost.detections.images import ImageMatcher, Images, match_images, pick_ids
from detpost.formats.catalog import FORMATS, Format, folder_format, is_input_name, output_format
from detpost.formats.image_ids import name_images
from detpost.formats.images import read_images
from detpost.formats.inputs import read_arrays, read_detections
from detpost.formats.outputs import Writer, open_writer, write_detections

__all__ = [
    "FORMATS",
    "Format",
    "ImageMatcher",
    "Images",
    "Writer",
    "folder_format",
    "is_input_name",
    "match_images",
    "name_images",
    "open_writer",
    "output_format",
    "pick_ids",
    "read_arrays",
    "read_detections",
    "read_images",
    "write_detections",
]
