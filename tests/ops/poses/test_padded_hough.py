import numpy as np
import pytest
from devices import torch_for
from hough_scenes import crowded

import detpost

OPTIONS = {"min_pixels": 5, "skip_pixels": 2}
ROW_FIELDS = ("boxes", "scores", "labels", "source_index", "poses")


@pytest.mark.parametrize("voting", ["cone", "ray"])
@pytest.mark.parametrize("seed", range(4))
def test_padded_rows_are_the_flat_ones(seed, voting, device):
    scene = crowded(seed)
    flat = detpost.hough(**scene, voting=voting, **OPTIONS)
    padded = detpost.hough(**scene, voting=voting, padded=True, device=device, **OPTIONS)
    real = np.arange(len(scene["extents"]) - 1) < padded.counts[:, None]
    assert padded.counts.tolist() == np.diff(flat.image_offsets()).tolist()
    for name in ROW_FIELDS:
        assert getattr(padded, name)[real].tobytes() == getattr(flat, name).tobytes()
    assert (padded.labels[~real] == -1).all() and not padded.poses[~real].any()


def test_an_image_without_objects_is_all_padding(device):
    scene = crowded(0)
    scene["label_map"][0] = 0
    padded = detpost.hough(**scene, padded=True, device=device, **OPTIONS)
    assert padded.counts[0] == 0 < padded.counts[1] and (padded.source_index[0] == -1).all()


def test_a_gpu_that_does_not_wait_refuses_by_its_counts(gpu):
    scene = crowded(0)
    scene["label_map"][0, 0, 0] = 99
    assert detpost.hough(**scene, padded=True, device=gpu, **OPTIONS).counts.tolist() == [-1, -1]


def test_several_objects_of_a_class_have_no_padded_form():
    with pytest.raises(detpost.ConfigError, match="Remove vote_threshold"):
        detpost.hough(**crowded(0), vote_threshold=0, padded=True)


@pytest.mark.parametrize("padded", [False, True])
def test_hough_compiles_into_one_graph(padded, place):
    torch = torch_for(place)
    scene = {name: torch.tensor(array, device=place) for name, array in crowded(1).items()}

    def run(scene):
        result = detpost.hough(**scene, padded=padded, **OPTIONS)
        return [getattr(result, name) for name in ROW_FIELDS]

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(run, fullgraph=True, backend="aot_eager")(scene)
    assert all(map(torch.equal, compiled, run(scene)))


def test_padded_hough_replays_in_a_cuda_graph(gpu):
    torch = torch_for(gpu)
    scene = {name: torch.tensor(array, device=gpu) for name, array in crowded(1).items()}
    detpost.hough(**scene, padded=True, **OPTIONS)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        padded = detpost.hough(**scene, padded=True, **OPTIONS)
    for name, array in crowded(2).items():
        scene[name].copy_(torch.tensor(array))
    graph.replay()
    expected = detpost.hough(**crowded(2), padded=True, **OPTIONS)
    assert [t.cpu().numpy().tobytes() for t in padded] == [a.tobytes() for a in expected]
