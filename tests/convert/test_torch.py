"""Needs PyTorch, which `make test` does not install. CI does."""

import keras
import numpy as np
import pytest
from scipy.special import softmax

import keras_gibbs as kg
from helpers import blobs, numpy_logits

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


def test_a_plain_example_hides_no_difference():
    from torch import nn

    class Reversed(nn.Module):
        def forward(self, x):
            return self.inner(x[:, [2, 1, 0]])

    swapping = Reversed()
    swapping.inner = nn.Linear(3, 2)
    steep = nn.Sequential(nn.Linear(3, 4, bias=False), nn.ELU(3.0), nn.Linear(4, 2))
    for module in (swapping, steep):
        with pytest.raises(ValueError, match="does not give this module's outputs"):
            kg.from_torch(module, np.zeros((2, 3)))


def test_the_comparison_is_in_float32_whatever_either_framework_may_round(monkeypatch):
    import tensorflow as tf
    import torch
    from torch import nn

    exact_call = keras.layers.Dense.call

    def as_on_a_gpu(layer, inputs):
        if tf.config.experimental.tensor_float_32_execution_enabled():
            inputs = tf.cast(tf.cast(inputs, tf.float16), tf.float32)  # TF32 has as many digits
        return exact_call(layer, inputs)

    monkeypatch.setattr(keras.layers.Dense, "call", as_on_a_gpu)
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    x = 30 * torch.randn(64, 256)
    expected = module(x).detach().numpy()
    torch.set_float32_matmul_precision("medium")  # which rounds on CPUs that have bfloat16
    try:
        with torch.autocast("cpu"):
            model = kg.from_torch(module, x)
        assert torch.get_float32_matmul_precision() == "medium"
        assert torch.backends.mkldnn.enabled
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_allclose(numpy_logits(model.get_weights(), x.numpy()), expected, atol=1e-4)
