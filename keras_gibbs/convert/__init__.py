"""Turning models from Keras, PyTorch and plain arrays into a GibbsMLP."""
