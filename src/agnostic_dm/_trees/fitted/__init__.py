"""Fitted trees, and sending rows down them."""
