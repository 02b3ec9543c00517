"""Takes listed items into a corpus, in rounds that each end in one commit."""
