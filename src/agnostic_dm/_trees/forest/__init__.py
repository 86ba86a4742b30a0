"""Random forests, grown by the grower of single trees."""
