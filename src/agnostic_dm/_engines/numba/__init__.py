"""The primitives as compiled loops over host memory."""
