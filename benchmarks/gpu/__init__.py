"""What `ci/gpu` runs: smoke tests, timings and tests on a GPU. docs/gpu.md describes it."""
