"""A data matrix as blocks of rows, and the kernels over a block."""
