"""Theory that runs: constants, rates, inequality checks, flows, comparisons and their plots."""
