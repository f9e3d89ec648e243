"""What all else stands on: problems, methods, the one loop and its result, arrays, threads and kernels."""
