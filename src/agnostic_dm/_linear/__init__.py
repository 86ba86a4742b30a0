"""Least squares: `lstsq` checks and cuts up a batch, `solver` picks each problem's route."""
