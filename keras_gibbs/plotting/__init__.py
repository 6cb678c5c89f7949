"""Seaborn figures, drawn from tables."""
