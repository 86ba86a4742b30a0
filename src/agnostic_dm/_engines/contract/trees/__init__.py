"""The contract for trees, and the scores and rules that all engines run."""
