"""Passes over a corpus: the fold, and the runner that paces, saves and resumes it."""
