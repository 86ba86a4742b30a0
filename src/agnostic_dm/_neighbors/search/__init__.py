"""Finding nearest rows, and distances between rows."""
