"""How numba is made to compile kernels quickly and once. Kernels need only `compiled.py`."""
