"""Formulas on plain numbers, in float64 and free of Keras."""

from keras_gibbs.bounds.binomial import clopper_pearson, kl_inverse

__all__ = ["clopper_pearson", "kl_inverse"]
