"""Stochastic steps and streams for linear models."""
