"""scikit-learn's interface: each estimator poses a problem, has it solved, and keeps the results."""
