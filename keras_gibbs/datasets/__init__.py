"""Data sets as NumPy arrays."""

from keras_gibbs.datasets.loading import load
from keras_gibbs_core.samples.dataset import Dataset

__all__ = ["Dataset", "load"]
