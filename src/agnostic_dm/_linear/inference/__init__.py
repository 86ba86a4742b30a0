"""What a linear fit says of its own uncertainty: summaries, tests, intervals and diagnostics."""
