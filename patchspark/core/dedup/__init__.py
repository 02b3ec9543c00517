"""Groups the pictures of a collection that are copies of one another."""
