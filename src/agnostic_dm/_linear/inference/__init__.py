"""The statistics of a linear fit: summaries, tests, intervals and diagnostics."""
