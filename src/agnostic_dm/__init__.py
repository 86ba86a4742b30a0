"""Classical data mining that runs where the caller's array lives."""

from ._config import config_context
from .linear import LinearRegression, lstsq
from .neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    knn,
    pairwise_distances,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LinearRegression",
    "NearestNeighbors",
    "config_context",
    "knn",
    "lstsq",
    "pairwise_distances",
]
