"""Classical data mining that runs where the caller's array lives."""

from . import metrics, plot
from ._config import config_context
from ._files import load, save
from .forest.estimators import RandomForestClassifier, RandomForestRegressor
from .linear import LeastSquaresClassifier, LinearRegression, lstsq
from .neighbors.choosing_k import KNeighborsClassifierCV, KNeighborsRegressorCV
from .neighbors.functions import knn, pairwise_distances
from .neighbors.predictors import KNeighborsClassifier, KNeighborsRegressor
from .neighbors.unsupervised import NearestNeighbors
from .tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from .tree.split_search import split_search

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "LeastSquaresClassifier",
    "LinearRegression",
    "NearestNeighbors",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "config_context",
    "knn",
    "load",
    "lstsq",
    "metrics",
    "pairwise_distances",
    "plot",
    "save",
    "split_search",
]
