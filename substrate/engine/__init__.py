"""The default engine: cells and their connections, compiled with numba."""
