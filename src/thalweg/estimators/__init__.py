"""scikit-learn's interface: each estimator builds a problem and calls `minimize`."""
