"""Matching detections to true objects, and the figures that follow."""
