"""array-api-compat wraps `cupy.fft` on import. Nothing calls it."""
