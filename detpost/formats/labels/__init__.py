"""The files of labelling tools and data sets, read as results."""
