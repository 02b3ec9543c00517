"""The compiled inner loops. They allocate nothing: callers pass in every array."""
