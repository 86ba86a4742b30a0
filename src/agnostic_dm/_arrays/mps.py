"""What torch lacks on Apple's GPUs."""

import sys

from .place import Place


def is_mps(place: Place) -> bool:
    return place.library == "torch" and place.device.type == "mps"


def require_int64_scatter(place: Place) -> None:
    """torch's `__version__` compares as a version, not as text."""
    if is_mps(place) and (version := sys.modules["torch"].__version__) < "2.13":
        raise RuntimeError(
            f"On MPS, torch {version} cuts 64-bit sums to 32 bits, which would make this result "
            "wrong. Upgrade to torch 2.13 or later, or move the data to the CPU."
        )
