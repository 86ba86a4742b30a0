"""The estimator classes, which give every model scikit-learn's interface.

An estimator holds parameters and documentation. Its methods call the functions in `_linear`,
`_neighbors` and `_trees`, which do the work. A file named `*_base.py` has the methods that a family
of estimators shares, and the file beside it has the public classes.
"""
