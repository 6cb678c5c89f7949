import copy
import functools

import numpy as np
import pytest

from certifying import PETS, certify, pets, recounts
from keras_gibbs_core import VerificationError

pytestmark = pytest.mark.torch

TABLE, Y = pets()
X = TABLE.to_numpy()
ERROR = np.mean(X.argmax(1) != Y)


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def nn(torch):
    return torch.nn


def identity(outputs=3):
    from torch import nn

    layer = nn.Linear(3, outputs, bias=False)
    nn.init.eye_(layer.weight)
    return layer


@pytest.mark.parametrize("x", [X.astype(float), TABLE, X.tolist()], ids=["array", "frame", "list"])
def test_a_plain_module_takes_rows_in_any_container(x, torch, tmp_path):
    cert = certify(identity(), x, torch.tensor(Y))
    assert cert.empirical_error == ERROR
    assert cert.predict(x)["answer"].tolist() == X.argmax(1).tolist()
    assert recounts(cert, tmp_path, torch.tensor(X), Y)


def test_a_shuffled_loader_holds_the_rows_and_the_labels(torch, tmp_path):
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    loader = torch.utils.data.DataLoader(rows, 64, shuffle=True)
    cert = certify(identity(), loader)
    assert cert.empirical_error == ERROR
    assert recounts(cert, tmp_path, loader)


def test_a_module_answers_in_evaluation_mode_and_is_left_as_it_was_found(torch, nn):
    module = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), identity(), nn.Dropout())
    module[0].running_mean += torch.tensor([1.5, -1.5, 0.0])
    module[3].eval()
    before = copy.deepcopy(module)
    cert = certify(module, X, Y)
    assert [part.training for part in module.modules()] == [True, True, True, True, False]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert (
        cert.empirical_error
        == np.mean(before.eval()(torch.tensor(X)).argmax(1).numpy() != Y)
        > ERROR
    )


def test_what_a_module_does_on_leaving_training_mode_is_undone(nn):
    class Merging(nn.Linear):
        """Folds an adapter into its weights for evaluation, as LoRA layers do."""

        is_merged = False

        def train(self, mode=True):
            self.is_merged = not mode
            return super().train(mode)

    module = nn.Sequential(Merging(3, 3))
    certify(module, X, Y)
    assert not module[0].is_merged


def test_named_inputs_and_logits_in_a_dict(nn):
    class Summing(nn.Module):
        def forward(self, first, second):
            return {"loss": None, "logits": first - second}

    cert = certify(Summing(), {"second": X, "first": 2 * X}, PETS[Y], classes=PETS)
    assert cert.empirical_error == ERROR


def test_half_precision_counts_near_ties_against_the_model():
    assert ERROR <= certify(identity().bfloat16(), X, Y).empirical_error < ERROR + 0.06


def test_one_score_needs_to_be_known_as_a_logit_or_a_probability(nn):
    expected = np.mean((X[:, 0] > 0) != (Y == 0))
    with pytest.raises(ValueError, match="from_logits=True"):
        certify(identity(1), X, Y == 0)
    assert certify(identity(1), X, Y == 0, from_logits=True).empirical_error == expected
    assert certify(nn.Sequential(identity(1), nn.Sigmoid()), X, Y == 0).empirical_error == expected


def test_a_module_that_is_trained_on_no_longer_answers_under_its_certificate():
    module = identity()
    cert = certify(module, X, Y)
    module.weight.data[0, 1] += 0.05
    with pytest.raises(VerificationError, match="changed since it was certified"):
        cert.predict(X)


@pytest.mark.parametrize("as_method", [False, True])
def test_a_modules_own_predict_is_counted_in_evaluation_mode(as_method, torch, nn):
    class Cautious(nn.Sequential):
        def predict(self, x):
            return (self(torch.tensor(x))[:, 1] > 1.5).long()

    module = Cautious(nn.BatchNorm1d(3), nn.Dropout(0.5), identity(2))
    y = (Y == 1).astype(int)
    expected = np.mean(copy.deepcopy(module).eval().predict(X).numpy() != y)
    assert expected != np.mean(X[:, :2].argmax(axis=1) != y)
    assert certify(module.predict if as_method else module, X, y).empirical_error == expected
    assert module.training
    assert module[0].num_batches_tracked == 0


def test_a_predict_that_is_no_python_method_is_counted_too():
    module = identity(2)
    module.predict = lambda x: x[:, 1] > 1.5
    assert certify(module, X, Y == 1).empirical_error == np.mean(module.predict(X) != (Y == 1))


def test_a_run_of_rows_that_are_sorted_by_class_is_refused(torch):
    y = torch.arange(600) // 300
    rows = torch.utils.data.TensorDataset(torch.randn(600, 2, generator=torch.manual_seed(0)), y)
    loader = functools.partial(torch.utils.data.DataLoader, batch_size=100)
    subset = functools.partial(torch.utils.data.Subset, rows)
    for cut in (loader(subset(range(400))), loader(rows, sampler=range(400))):
        with pytest.raises(ValueError, match="order of their classes"):
            certify(torch.nn.Linear(2, 2), cut)
    with pytest.raises(ValueError, match="then shuffles the rest"):
        certify(torch.nn.Linear(2, 2), loader(subset(range(400)), shuffle=True))
    drawn = torch.randperm(600, generator=torch.manual_seed(0))[:300].tolist()
    assert certify(torch.nn.Linear(2, 2), loader(subset(drawn))).n == 300


def test_a_sampler_of_ones_own_must_give_each_row_once(torch):
    class Own(torch.utils.data.Sampler):
        def __init__(self, places):
            self.places = places

        def __iter__(self):
            return iter(self.places.tolist())

    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    loader = functools.partial(torch.utils.data.DataLoader, rows, batch_size=100)
    with pytest.raises(ValueError, match="Own draws some rows more often"):
        certify(lambda x: x.argmax(1), loader(sampler=Own(np.flatnonzero(X[:, 0] > X[0, 0]))))
    assert certify(lambda x: x.argmax(1), loader(sampler=Own(np.arange(len(Y))[::-1]))).n == len(Y)


def test_the_claim_names_the_mode(torch):
    assert "in evaluation mode" in str(certify(torch.nn.Dropout(), X, Y, from_logits=True))


@pytest.mark.parametrize("wrap", [lambda ids: {"patient_id": ids}, lambda ids: ids])
def test_ids_in_the_third_part_of_a_batch_are_read(torch, wrap):
    generator = np.random.default_rng(0)
    patient = np.arange(900) % 30
    labels = generator.integers(2, size=30)[patient]
    x = generator.normal(size=(30, 2))[patient] + 0.3 * generator.normal(size=(900, 2))
    rows = [(x[at], labels[at], wrap(patient[at])) for at in generator.permutation(900)]
    with pytest.raises(ValueError, match=r"patient_id|third part"):
        certify(lambda x: x.argmax(1), torch.utils.data.DataLoader(rows, 100))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_module_without_modes_is_counted_or_refused_with_the_way_on(torch):
    module = identity().eval()
    frozen = torch.jit.freeze(torch.jit.script(module))
    assert certify(frozen, X, Y).empirical_error == certify(module, X, Y).empirical_error
    exported = torch.export.export(module, (torch.zeros(X.shape),)).module()
    with pytest.raises(ValueError, match="pass a function"):
        certify(exported, X, Y)


def test_an_iterable_without_a_length_may_not_drop_its_last_batch(torch):
    class Rows(torch.utils.data.IterableDataset):
        def __iter__(self):
            return zip(torch.tensor(X), torch.tensor(Y), strict=True)

    chained = torch.utils.data.ChainDataset([Rows()])
    assert certify(identity(), torch.utils.data.DataLoader(chained, 64)).n == len(Y)
    with pytest.raises(ValueError, match="leaves"):
        certify(identity(), torch.utils.data.DataLoader(Rows(), 64, drop_last=True))
