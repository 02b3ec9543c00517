"""Frozen option groups, shared by the API and the CLI. They import only the standard library."""
