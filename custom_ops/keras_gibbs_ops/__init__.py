"""Fused, XLA-compiled ops that give each example's energy and log-partition."""

from keras_gibbs_ops.energy import energy_logsumexp
from keras_gibbs_ops.linear import linear_energy_logsumexp

__all__ = ["energy_logsumexp", "linear_energy_logsumexp"]
