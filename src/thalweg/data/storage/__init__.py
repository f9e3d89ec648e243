"""A kind of `Matrix` for each place and form in which X may be held."""
