"""The definition of each primitive, in the array API standard alone."""
