"""What the fitted models of all families share, and the tables that they report."""
