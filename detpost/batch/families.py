"""The pipelines of a run, in families that share the result of their first stage."""

from collections.abc import Sequence

from detpost.batch.device_choice import DeviceChoice
from detpost.batch.job import Outcome, RunConfig
from detpost.detections import Detections
from detpost.ops.stage import Arrays
from detpost.pipeline.pipeline import Bound


class Families:
    """A run has one pipeline, and a sweep many. Lists have an item for each family."""

    def __init__(self, run_config: RunConfig, choice: DeviceChoice) -> None:
        self.run_config, self.choice = run_config, choice
        self._pipelines = run_config.variants or (run_config.pipeline,)
        members: dict[object, list[int]] = {}
        kinds = set()
        for at, pipeline in enumerate(self._pipelines):
            first, sections = pipeline.stages[0], repr((pipeline.inputs, pipeline.extras))
            members.setdefault((first.key, sections), []).append(at)
            kinds.add((first.name, sections))
        self._members = list(members.values())
        self.leaders = [self._pipelines[own[0]] for own in self._members]
        self.alike = len(kinds) == 1
        """Whether all read the same arrays, so that only options tell them apart."""
        self.gathers = any(pipeline.gathers for pipeline in self._pipelines)

    def __len__(self) -> int:
        return len(self.leaders)

    def bind(self, arrays: Arrays, common: Arrays) -> list[Bound]:
        return [leader.bind(arrays, common) for leader in self.leaders]

    def annotate(
        self, outcome: Outcome, results: Sequence[Detections], bounds: Sequence[Bound]
    ) -> None:
        """Give the first stages' results their ids and extras."""
        naming, first = self.run_config.naming, results[0]
        for leader, detections, bound in zip(self.leaders, results, bounds, strict=True):
            outcome.input_warnings += leader.annotate(detections, bound)
            naming.name_classes(detections)
            same_images = self.alike and detections.image_count == first.image_count
            if same_images and detections is not first:
                naming.copy_images(first, detections)
            else:
                stems = None if "image_ids" in bound.arrays else [s.stem for s in outcome.sources]
                outcome.input_warnings += naming.name_images(detections, stems)
        outcome.device = self.choice.device

    def refine(
        self,
        outcome: Outcome,
        results: Sequence[Detections],
        bounds: Sequence[Bound],
        arrays: Arrays,
    ) -> None:
        """Run the later stages of every pipeline, up to the first that gathers."""
        # What a head leaves is too little to be worth a trip to the GPU, unless that was asked for.
        device = "cpu" if self.choice.automatic else self.choice.device
        outcome.results = [None] * len(self._pipelines)
        for members, detections, bound in zip(self._members, results, bounds, strict=True):
            for at in members:
                pipeline = self._pipelines[at]
                # Other later stages may read other arrays than the leader's.
                own = bound if at == members[0] else pipeline.bind(arrays, self.run_config.common)
                outcome.results[at] = pipeline.refine(detections, own, device)
