"""A small table with noisy labels, and the answers of the best model for it."""

import numpy as np
import pandas as pd

_generator = np.random.default_rng(0)
X = pd.DataFrame(_generator.normal(size=(800, 3)), columns=["a", "b", "c"])
Y = pd.Series(X["a"] + _generator.normal(size=800) > 0, name="churn")
ANSWERS = (X["a"] > 0).to_numpy()
