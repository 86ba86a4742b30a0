"""`NeighborPrimitives` in array code."""

from .search import block_rows, bytes_per_query, bytes_per_row, direct_tile, nearest
