import struct

import numpy as np
import pytest

from detpost import InputError
from detpost.formats.labels.ply import read_ply

POINTS = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.5]]
FACES = [[0, 1, 2], [0, 1, 2, 3], [1, 2, 3]]


def mesh_file(kind, ending="\n"):
    """With two other elements before the vertices."""
    header = [
        "ply",
        f"format {kind} 1.0",
        "comment end_header",
        "element camera 1",
        "property short view",
    ]
    header += ["element face 3", "property list uint8 int32 vertex_index", "element vertex 4"]
    header += [*(f"property float {axis}" for axis in "xyz"), "end_header", ""]
    rows = [("h", [7]), *((f"B{len(face)}i", [len(face), *face]) for face in FACES)]
    rows += [("3f", point) for point in POINTS]
    if kind == "ascii":
        body = "".join(" ".join(map(str, values)) + ending for _, values in rows).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in kind] + code, *values) for code, values in rows)
    return ending.join(header).encode() + body


@pytest.mark.parametrize("ending", ["\n", "\r\n", "  \n"])
@pytest.mark.parametrize("kind", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_any_order_of_elements_and_line_ending(kind, ending):
    mesh = read_ply(mesh_file(kind, ending), faces=True)
    np.testing.assert_array_equal(mesh.vertices, POINTS)
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 1, 2], [0, 2, 3], [1, 2, 3]]


@pytest.mark.parametrize("kind", ["ascii", "binary_little_endian"])
def test_a_file_that_is_cut_short_is_refused(kind):
    with pytest.raises(InputError, match="cut short or damaged, in its element vertex"):
        read_ply(mesh_file(kind)[:-6])
