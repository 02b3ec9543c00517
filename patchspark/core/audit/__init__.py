"""Traces regions of query images to the corpus photos that they came from."""
