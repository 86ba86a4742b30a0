"""Fitted models as records, files, ONNX, SQL and torch modules. Nothing here sees an estimator."""
