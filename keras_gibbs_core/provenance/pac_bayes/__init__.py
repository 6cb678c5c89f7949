"""PAC-Bayes guarantees for one network that is drawn from a Gaussian posterior."""
