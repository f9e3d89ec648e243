"""Which coefficients the data do not determine."""
