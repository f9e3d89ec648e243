"""What the losses are made of: elementary functions, row curvatures, and their forms for kernels."""
