"""The quality law: how well a corpus of a given size rebuilds a photo."""
