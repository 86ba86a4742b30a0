"""Exact distances and nearest neighbours."""
