"""Conjugate gradients, extreme eigenvalues and factorisations."""
