"""What can be ingested, listed as items; and how a task gets the bytes of each."""
