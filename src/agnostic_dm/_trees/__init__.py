"""Decision trees: fitted ones, and how they are grown, pruned, read and explained."""
