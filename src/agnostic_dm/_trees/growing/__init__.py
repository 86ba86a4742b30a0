"""From checked data to trees: binning, criteria, the split search and the grower."""
