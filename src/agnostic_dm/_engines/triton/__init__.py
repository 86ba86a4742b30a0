"""The primitives as Triton kernels, on the memory of CUDA tensors and CuPy arrays."""
