"""The stored collection: a Delta table of original image bytes."""
