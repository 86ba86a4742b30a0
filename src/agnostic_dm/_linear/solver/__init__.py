"""Solving stacks of least-squares problems."""
