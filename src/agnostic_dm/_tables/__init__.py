"""pandas and Polars tables, and nominal columns of arrays, as matrices of numbers."""
