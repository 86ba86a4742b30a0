"""How a call runs: settings, checks of parameters, threads, progress and warnings."""
