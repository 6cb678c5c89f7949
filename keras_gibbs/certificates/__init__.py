"""Guarantees on the error rate: making, storing and checking them."""
