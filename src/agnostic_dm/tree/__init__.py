"""Decision trees: binning, criteria, the grower, and the estimators on top."""
