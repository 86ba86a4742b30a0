"""Replace each value of a table by the number of its bin, on which splits are searched."""
