"""Linear models: their data, derivatives, preconditioners and certificates."""
