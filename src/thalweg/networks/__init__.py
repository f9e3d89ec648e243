"""Multilayer perceptrons: their passes, their objective, and the scaling of their inputs."""
