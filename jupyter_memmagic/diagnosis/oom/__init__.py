"""Reads out-of-memory errors, and explains them."""
