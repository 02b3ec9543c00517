"""Example-based restoration: priors summed over a corpus, and the restorers that use them."""
