"""Fits for a sequence of penalties."""
