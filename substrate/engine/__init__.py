"""The default engine: cells, connections and dreams, compiled with numba."""
