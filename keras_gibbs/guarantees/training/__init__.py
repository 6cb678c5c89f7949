"""Heuristics that decide how tight a certificate is, and never whether it holds."""
