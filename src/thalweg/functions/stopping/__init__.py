"""The test of stationarity, and the diagnosis of a run that fails it."""
