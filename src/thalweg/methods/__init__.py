"""One file for each method, each an iterator of states; step sizes and line searches beside them."""
