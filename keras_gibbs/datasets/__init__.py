"""Data sets as NumPy arrays."""

from keras_gibbs.datasets.dataset import Dataset
from keras_gibbs.datasets.loading import load

__all__ = ["Dataset", "load"]
