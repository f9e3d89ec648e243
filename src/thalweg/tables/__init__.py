"""From a file to a matrix, and the encoding that repeats that for new rows."""
