"""What the kernels are written with: numba's decorators and cache, and vectors for SIMD."""
