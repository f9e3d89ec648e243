"""From a file to parts of a table."""
