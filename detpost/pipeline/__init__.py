"""Configs, the stage registry and `Pipeline`."""

from detpost.pipeline.pipeline import Pipeline

__all__ = ["Pipeline"]
