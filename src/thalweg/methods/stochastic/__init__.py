"""Methods that step on a batch of rows at a time. For them an iteration is an epoch."""
