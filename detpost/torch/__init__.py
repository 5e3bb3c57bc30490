"""Importing this registers `torch.ops.detpost`.

The public calls do so by themselves when torch traces them. Import it by hand only to load an
exported program in another process.
"""

from detpost.torch import operators

__all__ = ["operators"]
