"""Distances, exact nearest neighbours, and the estimators built on them."""

from .estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from .functions import knn, pairwise_distances

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "knn",
    "pairwise_distances",
]
