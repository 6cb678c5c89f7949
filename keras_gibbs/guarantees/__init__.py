"""The Keras side of guarantees: running a model, building one from a record, and training."""
