import types

import numpy as np
import pytest


@pytest.fixture(scope="session")
def rows():
    """Independent rows, a score that is the true probability, and a worse old model."""
    generator = np.random.default_rng(0)
    score = generator.beta(0.5, 0.5, 1500)
    labels = np.where(generator.random(1500) < score, "leave", "stay")
    old = np.where(score + generator.normal(0, 0.3, 1500) > 0.5, "leave", "stay")
    return types.SimpleNamespace(
        labels=labels,
        score=score,
        old=old,
        region=generator.choice(["north", "south"], 1500),
        customer=generator.integers(700, size=1500),
        delay=generator.uniform(0, 3, 1500),
    )
