"""What the tree primitives of all engines share: their arguments, results and feature choice."""
