"""The evaluator for training loops, against `evaluate` on the whole."""

import subprocess
import sys

import numpy as np
import pytest
from devices import torch_for
from labelled import crowded_scene, truth_of

from detpost import InputError, PaddedDetections
from detpost.evaluate import Evaluator, evaluate

BOX = [[10, 10, 60, 60]]
ONE = {"boxes": BOX, "scores": [1], "labels": [3]}


def dictionaries(table, convert=np.array):
    images = []
    for image in np.argsort(table.image_ids):
        own = table.images(image, image + 1)
        arrays = {"boxes": own.boxes, "scores": own.scores, "labels": own.labels, **own.row_extras}
        images.append({name: convert(array) for name, array in arrays.items()})
    return images


def figures(score):
    return {name: score[name] for name in score.figures}


@pytest.fixture
def scene(tmp_path):
    document, found = crowded_scene(3, 12)
    truth = truth_of(document, tmp_path)
    return found, truth, figures(evaluate(found, truth))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_dictionaries_with_targets(scene, library):
    found, truth, expected = scene
    convert = np.array if library == "numpy" else pytest.importorskip("torch").tensor
    outputs, targets = dictionaries(found, convert), dictionaries(truth.objects, convert)
    evaluator = Evaluator()
    for start in (0, 5, 10, 15):
        evaluator.update(outputs[start : start + 5], targets[start : start + 5])
    outputs[0]["boxes"] *= 0
    assert figures(evaluator.compute()) == figures(evaluator.compute()) == expected
    evaluator.reset()
    assert evaluator.compute()["AP"] == -1


def test_padded_batches_against_a_file(scene, tmp_path):
    found, _, expected = scene
    evaluator, boxes = Evaluator(tmp_path / "instances.json"), np.zeros((1, 50, 4))
    for image in range(found.image_count):
        own = found.images(image, image + 1)
        boxes[0, : len(own)] = own.boxes
        scores, labels = (np.resize(column, (1, 50)) for column in (own.scores, own.labels))
        padded = PaddedDetections(boxes, scores, labels, labels, np.array([len(own)]))
        evaluator.update(padded, image_ids=own.image_ids)
    assert figures(evaluator.compute()) == expected


@pytest.mark.parametrize("with_targets", [False, True])
def test_an_image_that_two_ranks_have_counts_once(scene, with_targets):
    found, truth, expected = scene
    outputs, targets = dictionaries(found), dictionaries(truth.objects)
    ranks = [Evaluator(None if with_targets else truth) for _ in range(2)]
    for rank, part in zip(ranks, (slice(5, 12), slice(0, 7)), strict=True):
        own = targets[part] if with_targets else None
        rank.update(outputs[part], own, image_ids=truth.objects.image_ids[part])
    ranks[0].merge(ranks[1])
    assert figures(ranks[0].compute()) == expected

    ranks[1].update(outputs[part], own, image_ids=truth.objects.image_ids[part])
    with pytest.raises(InputError):
        ranks[1].compute()


RANK = """
import sys, torch, torch.distributed as distributed
from detpost.evaluate import Evaluator
rank = int(sys.argv[1])
distributed.init_process_group("gloo", "file://" + sys.argv[2], rank=rank, world_size=2)
evaluator, box = Evaluator(), torch.tensor([[10.0, 10, 60, 60]])
for image in (rank, 2):
    output = {"boxes": box + 99 * (image == 1), "scores": torch.ones(1)}
    evaluator.update([output], [{"boxes": box, "image_id": torch.tensor([image])}])
print(evaluator.gathered().compute()["AR100"])
distributed.destroy_process_group()
"""


def test_two_processes_gather_their_batches(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    commands = [[sys.executable, "-c", RANK, rank, tmp_path / "store"] for rank in "01"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        recalls = [float(rank.communicate(timeout=300)[0].split()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert recalls == pytest.approx([2 / 3] * 2)


def test_update_reads_no_value():
    """A tensor on the meta device has none, so reading one would raise."""
    torch = pytest.importorskip("torch")
    image = {name: torch.tensor(value).to("meta") for name, value in ONE.items()}
    Evaluator().update([image] * 2, [image | {"image_id": torch.zeros(1, device="meta")}] * 2)
    with pytest.raises(NotImplementedError):
        image["scores"].cpu()


def test_masks_keypoints_and_a_label_without_objects():
    bitmap, points = np.zeros((1, 1, 80, 90)), np.full((1, 17, 3), 20.0)
    bitmap[..., 10:60, 10:60] = 0.7
    empty = {name: np.zeros(0) for name in (*ONE, "masks", "keypoints")}
    for metric, moved in (("masks", np.roll(bitmap, 10, 3)), ("keypoints", points + 90)):
        evaluator, target = Evaluator(metric=metric), ONE | {"masks": bitmap, "keypoints": points}
        evaluator.update([empty], [empty])
        evaluator.update([target, target | {metric: moved}, empty], [target, target, empty])
        assert evaluator.compute()["AR100" if metric == "masks" else "AR"] == pytest.approx(
            0.7 if metric == "masks" else 0.5
        )
    evaluator = Evaluator()
    evaluator.update([ONE | {"labels": [4]}], [ONE])
    assert evaluator.compute()["AP"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([ONE],), "targets"),
        (([ONE], [ONE, ONE]), "1 images, and targets for 2"),
        (([{"boxes": BOX}], [ONE]), "no 'scores'"),
        (([ONE | {"scores": [1, 2]}], [ONE]), r"1 boxes.*\(2,\)"),
        (([ONE | {"boxes": [[1, 2, 3, 4, 5]]}], [ONE]), r"\(N, 4\)"),
        ((ONE, [ONE]), "a list with a dictionary"),
    ],
)
def test_a_wrong_batch_is_named_at_once(arguments, message):
    with pytest.raises(InputError, match=message):
        Evaluator().update(*arguments)


def test_evaluate_takes_paths_and_names_what_it_cannot_take(scene, tmp_path):
    found, truth, expected = scene
    found.save(tmp_path / "found.npz")
    assert figures(evaluate(tmp_path / "found.npz", str(tmp_path / "instances.json"))) == expected
    assert evaluate(truth.objects, truth.objects)["AR100"] == 1
    with pytest.raises(InputError, match="got list"):
        evaluate([ONE], truth)
    with pytest.raises(InputError, match="got dict"):
        evaluate(found, {})
    with pytest.raises(InputError, match="image_ids"):
        Evaluator(truth).update([ONE])


def test_update_does_not_wait_for_a_gpu(gpu):
    torch, evaluator = torch_for(gpu), Evaluator()
    image = {name: torch.tensor(value, device=gpu) for name, value in ONE.items()}
    torch.cuda.set_sync_debug_mode("error")
    try:
        evaluator.update([image] * 2, [image] * 2)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert evaluator.compute()["AP"] == pytest.approx(1)
