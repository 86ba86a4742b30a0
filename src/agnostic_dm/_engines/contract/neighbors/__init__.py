"""The contract for the neighbour search, and the metrics."""
