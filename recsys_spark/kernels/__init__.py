"""numba and BLAS over NumPy arrays. Nothing here knows of Spark or of blocks."""
