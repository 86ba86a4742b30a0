"""The contract for least squares."""
