"""Linear models: the objective, the plan of a fit, its stages, and the proof."""
