"""Experiments as data, one runner, and verdicts computed from its tables."""
