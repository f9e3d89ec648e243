"""The Hessian of a linear model: its factor, dependent columns, and cheap stand-ins for it."""
