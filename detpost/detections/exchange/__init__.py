"""Results as the objects of other libraries, and back. None is imported until it is asked for."""
