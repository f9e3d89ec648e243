"""The losses, one file each. Each owns all of its mathematics, and code elsewhere asks only what it can do."""
