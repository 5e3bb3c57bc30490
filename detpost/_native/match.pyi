"""Matching detections to true objects."""

def resampled_precision(
    outcomes: int,
    images: int,
    offsets: int,
    weights: int,
    positives: int,
    sums: int,
    thresholds: int,
    classes: int,
    resamples: int,
    steps: int,
    threads: int,
    /,
) -> None: ...
