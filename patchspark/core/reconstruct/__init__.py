"""Rebuilding a photo from its patches' matches."""
