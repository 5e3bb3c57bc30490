"""Each input, read once, through every setting of a sweep."""

from collections.abc import Callable, Sequence
from contextlib import closing

from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.batch.runner import Execution, with_warnings
from detpost.detections import Detections
from detpost.pipeline import Pipeline


def run_all(
    run_config: RunConfig,
    sources: Sequence[Source],
    pipelines: Sequence[Pipeline],
    receivers: Sequence[Callable[[Detections], None]],
    device: str,
    advance: Callable[[float], object],
) -> None:
    """Hands each pipeline's results to its receiver, up to its first stage that gathers."""
    run_config = run_config._replace(variants=tuple(pipelines))
    with closing(Execution(device).outcomes(run_config, sources)) as outcomes:
        for outcome in with_warnings(outcomes):
            if outcome.error:
                raise outcome.error
            for receive, result in zip(receivers, outcome.results, strict=True):
                receive(result)
            advance(len(outcome.sources) / len(sources))
