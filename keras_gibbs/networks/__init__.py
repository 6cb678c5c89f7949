"""Walking any Keras model: its graph, its head, its logits and its inputs."""
