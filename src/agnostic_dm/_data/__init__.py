"""The caller's X, y and weights, in whatever form, become checked arrays and a schema."""
