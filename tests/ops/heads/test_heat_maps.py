import numpy as np
import pytest
from devices import torch_for

import detpost
from detpost import InputError, Pipeline

BOXES = np.float32([[10, 20, 70, 100], [0, 0, 120, 40], [5, 5, 11, 85]])
SCORES = np.float32([0.2, 0.9, 0.5])


def bumps(peaks, sign=np.exp):
    y, x = np.mgrid[:16, :12]
    squared = (x - peaks[..., 0, None, None]) ** 2 + (y - peaks[..., 1, None, None]) ** 2
    return sign(-squared / 8).astype(np.float32)


@pytest.mark.parametrize("sign", [np.exp, np.positive])
@pytest.mark.parametrize(
    ("alignment", "share"),
    [
        ("centres", lambda cells: (cells + 0.5) / [12, 16]),
        ("origin", lambda cells: cells / [12, 16]),
        ("corners", lambda cells: cells / [11, 15]),
    ],
)
def test_a_gaussian_is_found_between_cells(alignment, share, sign):
    peaks = np.random.default_rng(0).uniform(1, 10, (3, 5, 2))
    arrays = {"boxes": BOXES, "scores": SCORES, "heat_maps": bumps(peaks, sign)}
    options = {"alignment": alignment, "padding": 1.25, "keep_aspect": True}
    got = Pipeline([{"keypoints": options}])(arrays)
    centres, sizes = (
        np.array([[40, 60], [60, 20], [8, 45]]),
        np.array([[60, 80], [120, 160], [60, 80]]),
    )
    expected = centres[:, None] + (share(peaks) - 0.5) * sizes[:, None] * 1.25
    np.testing.assert_allclose(got.keypoints[..., :2], expected[[1, 2, 0]], atol=1e-3)
    np.testing.assert_array_equal(got.keypoints[..., 2], bumps(peaks, sign).max((2, 3))[[1, 2, 0]])


@pytest.mark.parametrize(("refine", "cell"), [("none", [3, 15]), ("quarter", [3.25, 15])])
def test_other_refinements_and_the_edge(refine, cell):
    found = detpost.suppress(np.float32([[0, 0, 12, 16]]))
    maps = bumps(np.array([[[3.1, 14.8], [np.nan, 0]]]))
    got = detpost.keypoints(found, maps, refine=refine, alignment="origin").keypoints[0]
    np.testing.assert_allclose(got[0, :2], cell, atol=1e-5)
    assert got[1].tolist() == [0, 0, 0]


def test_tensors_give_the_bytes_of_arrays(place):
    torch = torch_for(place)
    maps = np.random.default_rng(0).integers(0, 9, (2, 3, 4, 8, 6)).astype(np.float16)
    arrays = {
        "boxes": np.stack([BOXES, BOXES]),
        "scores": np.stack([SCORES, SCORES]),
        "heat_maps": maps,
    }
    got = Pipeline(["keypoints"])({n: torch.as_tensor(a, device=place) for n, a in arrays.items()})
    assert (
        got.keypoints.cpu().numpy().tobytes() == Pipeline(["keypoints"])(arrays).keypoints.tobytes()
    )


def test_too_few_maps_and_no_rows():
    found = detpost.suppress(BOXES, SCORES)
    with pytest.raises(InputError, match=r"N at least 3, got \(2, 1, 4, 4\)"):
        detpost.keypoints(found, np.zeros((2, 1, 4, 4)))
    assert detpost.keypoints(found[:0], np.zeros((0, 5, 4, 4))).keypoints.shape == (0, 5, 3)
