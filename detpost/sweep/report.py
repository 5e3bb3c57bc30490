"""A sweep as a table, as JSON, and as the configs that it recommends."""

import json
from typing import Any

import numpy as np

from detpost.base.formatting import table
from detpost.evaluate.metrics.precision import PrecisionScore
from detpost.evaluate.report import figure_text, interval_texts
from detpost.pipeline import Pipeline
from detpost.sweep.thresholds import best_f1, filter_options
from detpost.sweep.trials import Sweep, Trial


def value_text(value: Any) -> str:
    """As a config would write it."""
    return value if isinstance(value, str) else json.dumps(value)


def ranked(sweep: Sweep) -> list[Trial]:
    def behind(trial: Trial) -> tuple[bool, float]:
        return trial is not sweep.best, np.nan_to_num(abs(trial.difference), nan=np.inf)

    return sorted(sweep.trials, key=behind)


def sweep_report(sweep: Sweep) -> str:
    keys = list(dict.fromkeys(key for trial in sweep.trials for key in trial.setting.values))
    rows = [[*keys, "detections", sweep.figure, "against best", "interval", ""]]
    for trial in ranked(sweep):
        values = [value_text(trial.setting.values.get(key, "-")) for key in keys]
        notes = ["best" if trial is sweep.best else "worse" if trial.worse else "within noise"]
        notes += ["as given"] * (trial is sweep.given)
        compared = (
            ["", ""] if trial is sweep.best else interval_texts(trial.difference, trial.margin)
        )
        rows.append(
            [
                *values,
                f"{trial.detections:,}",
                figure_text(trial.value),
                *compared,
                ", ".join(notes),
            ]
        )
    lines = [
        f"Paired bootstrap over {sweep.score.image_count:,} images, {sweep.criteria.resamples:,} "
        f"resamples; the intervals hold together at {100 * sweep.criteria.confidence:g}%."
    ] * (len(sweep.trials) > 1)
    lines.append(status(sweep))
    if isinstance(sweep.score, PrecisionScore) and (pooled := best_f1(sweep.score)[1]):
        lines.append(
            f"Its best F1 with one score threshold is {pooled.f1:.4f}, at {pooled.threshold:.4g} "
            f"(precision {pooled.precision:.4f}, recall {pooled.recall:.4f})."
        )
    return table(rows, "<" * len(keys) + ">>>><") + "\n\n" + "\n".join(lines)


def status(sweep: Sweep) -> str:
    best = f"{sweep.figure} {figure_text(sweep.best.value)}"
    if sweep.best is sweep.given:
        return f"The config as given is the best: {best}."
    change, interval = interval_texts(-sweep.given.difference, sweep.given.margin)
    finding = "more than noise" if sweep.given.worse else "which may be noise"
    return f"The best has {best}, {change} {interval} against the config as given: {finding}."


def sweep_summary(sweep: Sweep) -> dict[str, Any]:
    """What `detpost sweep --json` prints. Whatever is undefined is null."""

    def entry(trial: Trial) -> dict[str, Any]:
        ends = [trial.difference - trial.margin, trial.difference + trial.margin]
        value, difference, *interval = (
            None if np.isnan(number) else number
            for number in (trial.value, trial.difference, *ends)
        )
        return {
            "options": trial.setting.values,
            sweep.figure: value,
            "detections": trial.detections,
            "difference": difference,
            "interval": interval,
            "worse": trial.worse,
        }

    summary = {
        "figure": sweep.figure,
        "images": sweep.score.image_count,
        "best": entry(sweep.best),
        "given": entry(sweep.given),
        "settings": [entry(trial) for trial in ranked(sweep)],
        "config": sweep.best.setting.pipeline.to_dict(),
    }
    if isinstance(sweep.score, PrecisionScore):
        summary["filter"] = filter_options(sweep.score)
    return summary


def best_config(sweep: Sweep) -> str:
    return f"# Chosen by detpost sweep.\n# {status(sweep)}\n{sweep.best.setting.pipeline.to_yaml()}"


def thresholds_config(score: PrecisionScore) -> str:
    heading = (
        "# The score thresholds of the best F1. Run this on a result, or add it to a config.\n"
    )
    return heading + Pipeline([{"filter": filter_options(score)}]).to_yaml()
