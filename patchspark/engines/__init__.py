"""Engines decide where work runs, and nothing else."""
