"""The primitives of the neighbour search, in array code."""

from .nearest import block_rows, bytes_per_query, bytes_per_row, direct_tile, nearest

__all__ = ["block_rows", "bytes_per_query", "bytes_per_row", "direct_tile", "nearest"]
