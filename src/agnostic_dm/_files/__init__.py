"""Models as safetensors files."""

from .storage import load, save

__all__ = ["load", "save"]
