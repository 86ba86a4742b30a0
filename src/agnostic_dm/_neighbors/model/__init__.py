"""The fitted neighbour model: its training rows, and the questions that it answers."""
