"""A tree in words, SQL and DOT."""
