"""What is minimised: each problem has its derivatives, its constants and its stopping rule."""
