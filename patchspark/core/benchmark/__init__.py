"""What `benchmark` measures: the accuracy, time and memory of the search methods."""
