"""The compiled passes over rows of a NumPy array or a CSR matrix."""
