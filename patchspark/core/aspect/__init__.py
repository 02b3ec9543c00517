"""Aspect-ratio recovery: networks, their training pipeline, and what is done with their answers."""
