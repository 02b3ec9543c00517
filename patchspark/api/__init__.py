"""The workflows as Python users call them: with plain keywords, or as methods of a corpus."""
