"""Standard errors, tests and the summary of a fit."""
