"""Losses and penalties, as elementwise formulas that both Numba and the array API can run."""
