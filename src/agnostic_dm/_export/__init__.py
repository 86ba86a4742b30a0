"""Fitted models as records, files and torch modules. Nothing here sees an estimator."""
