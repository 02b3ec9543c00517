"""The inner loops of `dedup`."""
