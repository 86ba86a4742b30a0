"""The linear estimators: least squares, ridge, and the generalised linear models."""
