"""NumPy archives. The reader and the writer live beside the result, whose own file this is."""

from detpost.base.npz.reader import read_npz as read

__all__ = ["read"]
