"""A tree in words and in DOT."""
