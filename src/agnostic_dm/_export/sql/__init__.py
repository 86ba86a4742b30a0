"""A fitted model as one SQL expression, for a named database or in standard SQL."""

from .linear import linear_to_sql
from .trees import ensemble_to_sql, tree_to_sql
