"""Nearest-patch search: features, queries, top-k tables, methods and their kernels."""
