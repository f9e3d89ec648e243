"""The losses inside kernels."""
