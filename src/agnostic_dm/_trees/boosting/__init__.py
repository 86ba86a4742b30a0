"""Gradient boosting: losses, and the loop that grows trees on their derivatives."""
