"""Dependent columns, and a basis in which to work with them."""
