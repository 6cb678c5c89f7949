import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import keras_gibbs_core as core
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.issuing import certify_model
from keras_gibbs_core.claims.request import Request


def test_training_rows_that_were_rounded_show_by_being_too_easy():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(900, 5))
    y = x[:, 0] + generator.normal(size=900) > 0
    model = KNeighborsClassifier(1).fit(x[:300], y[:300])
    cert = certify_model(Framework(), model, x[300:600], y[300:600], Request.checked())
    assert certify_model(Framework(), cert, x[600:], y[600:], Request.checked()).error_bound > 0.25
    with pytest.raises(core.SeenDataError, match="own training rows"):
        certify_model(Framework(), cert, x[:300].round(2), y[:300], Request.checked())
