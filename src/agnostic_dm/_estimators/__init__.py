"""scikit-learn's interface: parameters, docstrings, and calls into the families."""
