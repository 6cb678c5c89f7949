"""Gibbs distributions, the means that the paper defines, and the logger."""
