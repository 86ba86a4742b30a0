"""`NeighborPrimitives` in array code."""

from .direct import direct_tile
from .search import block_rows, bytes_per_query, bytes_per_row, gains_from_ceilings, nearest
