"""The estimators that choose their own penalty."""
