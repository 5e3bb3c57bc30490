"""The step before ours: run a network, and save what it gives before any post-processing."""

from detpost.dumping.folder import dump

__all__ = ["dump"]
