"""Formulas on plain numbers, in float64 and free of Keras."""

from keras_gibbs_core.bounds.binomial import clopper_pearson, kl_inverse
from keras_gibbs_core.bounds.bounded_mean import bounded_mean
from keras_gibbs_core.bounds.margin import margin_bound, margin_lemma, perturbation_bound
from keras_gibbs_core.bounds.pac_bayes import catoni, mcallester, pac_bayes_kl
from keras_gibbs_core.bounds.planning import rows_needed
from keras_gibbs_core.bounds.sample_compression import compression

__all__ = [
    "bounded_mean",
    "catoni",
    "clopper_pearson",
    "compression",
    "kl_inverse",
    "margin_bound",
    "margin_lemma",
    "mcallester",
    "pac_bayes_kl",
    "perturbation_bound",
    "rows_needed",
]
