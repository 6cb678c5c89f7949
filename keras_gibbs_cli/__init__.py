"""The `keras-gibbs` command. It imports keras_gibbs only after parsing, so `--help` is instant."""
