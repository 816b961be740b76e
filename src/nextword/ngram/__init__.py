"""Count models in NumPy and Numba: count, smooth, look up, prune, and ARPA."""
