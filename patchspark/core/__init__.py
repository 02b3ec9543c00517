"""What the verbs compute, in a package named after each."""
