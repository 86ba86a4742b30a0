"""Choosing a subtree: by validation data, or by cost and complexity."""
