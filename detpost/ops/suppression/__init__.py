"""Stages that remove, rescore or merge overlapping boxes."""
