"""Complexity measures of trained classifiers, and how well each ranks them."""
