"""Least squares: `lstsq`, the solver behind it, linear models, and their statistics."""
