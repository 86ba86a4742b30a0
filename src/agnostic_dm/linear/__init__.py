"""Least squares: `lstsq` checks and cuts up a batch, `solver` picks each problem's route."""

from .lstsq import LstsqResult, lstsq
from .regression import LinearRegression

__all__ = ["LinearRegression", "LstsqResult", "lstsq"]
