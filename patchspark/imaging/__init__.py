"""From bytes to pixels and back, and how alike two pictures are."""
