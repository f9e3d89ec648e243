"""The method behind "auto" for a function."""
