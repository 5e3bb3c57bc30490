"""Stages that decode a network's raw arrays into boxes."""
