"""Least squares: `lstsq` checks and cuts up a batch, `solver` picks each problem's route."""

from .classifier import LeastSquaresClassifier
from .lstsq import LstsqResult, lstsq
from .regression import LinearRegression

__all__ = ["LeastSquaresClassifier", "LinearRegression", "LstsqResult", "lstsq"]
