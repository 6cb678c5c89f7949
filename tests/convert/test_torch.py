"""Needs PyTorch, which `make test` does not install. CI does."""

import numpy as np
import pytest
from scipy.special import softmax

import keras_gibbs as kg
from helpers import blobs

pytestmark = pytest.mark.torch
X, Y = blobs(40)


def test_a_module_with_its_own_forward_converts_and_is_measured():
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(6, 3)  # declared first, used last
            self.body = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Dropout(0.5))

        def forward(self, x):
            return torch.log_softmax(
                self.head(nn.functional.relu(self.body(x.view(x.size(0), -1)))), 1
            )

    torch.manual_seed(0)
    module, x = Net(), torch.tensor(X.reshape(-1, 2, 3))
    module(3 * x)  # moves the batch statistics
    model = kg.from_torch(module, x[:4])
    assert module.training
    expected = module.eval()(x).detach().numpy()
    np.testing.assert_allclose(softmax(model(x.numpy()), axis=1), np.exp(expected), atol=1e-5)
    loss = kg.measure(model, x, Y, measures=["cross_entropy"])["cross_entropy"]
    assert loss == pytest.approx(-expected[np.arange(40), Y].mean(), rel=1e-5)


def test_what_an_mlp_cannot_hold_is_named():
    from torch import nn

    class Residual(nn.Linear):
        def forward(self, x):
            return x + super().forward(x)

    with pytest.raises(ValueError, match="LayerNorm"):
        kg.from_torch(nn.Sequential(nn.Linear(6, 4), nn.LayerNorm(4)), X)
    with pytest.raises(ValueError, match="no place"):
        kg.from_torch(Residual(6, 6), X)
    with pytest.raises(ValueError, match="does not give this module's outputs"):
        kg.from_torch(nn.Sequential(nn.Linear(6, 4), nn.Softplus(beta=9), nn.Linear(4, 2)), X)
    assert kg.from_torch(nn.Linear(6, 1), X).output.shape == (None, 2)
