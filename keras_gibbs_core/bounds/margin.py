"""The spectrally normalized margin bound (Neyshabur, Bhojanapalli and Srebro 2018) and its lemmas.

Kernels have shape (inputs, outputs), and the network has ReLUs between them and no biases.
"""

import math
from collections.abc import Sequence

import numpy as np

from keras_gibbs_core.bounds import checks


def exp_or_inf(log_value: float) -> float:
    return math.inf if log_value > 709 else math.exp(log_value)


def spectral_norms(kernels: Sequence[np.ndarray]) -> np.ndarray:
    """From the SVD, since power iteration underestimates them."""
    return np.array([np.linalg.norm(np.asarray(kernel, np.float64), 2) for kernel in kernels])


def margin_lemma(margin_loss: float, kl: float, n: int, *, delta: float = 0.05) -> float:
    """Lemma 1: margin loss + 4 √((KL + ln(6n / δ)) / (n − 1)), not capped at 1.

    It bounds the true error if, with probability ½ under the posterior, no logit of any input
    moves by γ/4 or more.

    Args:
        margin_loss: the share of the examples whose margin is at most γ.
        kl: the posterior's divergence from the prior, in nats.
        n: the number of independent examples, at least 2.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        The bound.

    Raises:
        ValueError: an argument is outside its range.

    Examples:
        >>> round(margin_lemma(0.05, 10, 60000), 3)
        0.133
    """
    kl = checks.non_negative(kl, "kl")
    n = checks.count(n, "n", 2)
    delta = checks.fraction(delta, "delta")
    margin_loss = checks.probability(margin_loss, "margin_loss")
    nats = kl + math.log(6 * n / delta)
    return (margin_loss + 4 * math.sqrt(nats / (n - 1))) * (1 + 1e-11)


def perturbation_bound(
    kernels: Sequence[np.ndarray], changes: Sequence[np.ndarray], input_bound: float
) -> float:
    """Lemma 2: e B ∏‖W‖₂ Σ(‖U‖₂ / ‖W‖₂) bounds how far the logits move, if each ‖U‖₂ ≤ ‖W‖₂ / d.

    Args:
        kernels: the d matrices W, each of shape (inputs, outputs).
        changes: the matrices U that are added to them.
        input_bound: B, a limit on the Euclidean norm of every input.

    Returns:
        A limit on the Euclidean distance between the logits before and after.

    Raises:
        ValueError: a change is too large for the lemma, or `input_bound` is not positive.

    Examples:
        >>> round(perturbation_bound([np.eye(2)], [0.1 * np.eye(2)], 1.0), 4)
        0.2718
    """
    norms = spectral_norms(kernels)
    ratios = spectral_norms(changes) / norms
    if not (ratios <= (1 + 1e-12) / len(kernels)).all():
        raise ValueError(
            f"Each change's spectral norm must be at most 1/{len(kernels)} of its kernel's. "
            f"Received: {ratios}."
        )
    return (
        exp_or_inf(1 + float(np.log(norms).sum()))
        * checks.positive(input_bound, "input_bound")
        * float(ratios.sum())
    )


def margin_bound(
    kernels: Sequence[np.ndarray],
    *,
    gamma: float,
    margin_loss: float,
    input_bound: float,
    n: int,
    delta: float = 0.05,
) -> float:
    """Lemma 1 with KL ≤ (42² e² / 2) d² B² h ln(4hd) ∏‖W‖₂² Σ(‖W‖_F² / ‖W‖₂²) / γ².

    δ is spread over the d n^(1/2d) priors that cover the weights' scale. It is a guarantee only
    if B bounds ‖x‖₂ over the whole input space and γ was fixed before the data. It is far above 1,
    and so vacuous, for real networks.

    Args:
        kernels: the d matrices W, each of shape (inputs, outputs).
        gamma: the margin γ, above 0.
        margin_loss: the share of the examples whose margin is at most γ.
        input_bound: B, a limit on the Euclidean norm of every input.
        n: the number of independent examples, at least 2.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        The bound, not capped at 1.

    Raises:
        ValueError: an argument is outside its range.

    Examples:
        >>> options = dict(gamma=1.0, margin_loss=0.0, input_bound=1.0, n=10**8)
        >>> round(margin_bound([np.eye(2)], **options), 2)
        0.09
    """
    input_bound = checks.positive(input_bound, "input_bound")
    gamma = checks.positive(gamma, "gamma")
    delta = checks.fraction(delta, "delta")
    d = len(kernels)
    h = max(max(kernel.shape) for kernel in kernels)
    norms = spectral_norms(kernels)
    stable_ranks = sum(
        np.sum(np.square(kernel)) / norm**2 for kernel, norm in zip(kernels, norms, strict=True)
    )
    log_kl = math.log(42**2 * math.e**2 / 2 * d**2 * h * math.log(4 * h * d) * stable_ranks)
    log_kl += 2 * float(np.log(norms).sum())
    log_kl += 2 * math.log(input_bound) - 2 * math.log(gamma)
    priors = d * n ** (1 / (2 * d))
    return margin_lemma(margin_loss, exp_or_inf(log_kl), n, delta=delta / priors)


def absorb_biases(kernels: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Kernels of the same function of (x, 1), with the 1 carried through each hidden layer."""
    enlarged = [np.vstack([kernel, bias]) for kernel, bias in zip(kernels, biases, strict=True)]
    hidden = [np.column_stack([w, np.arange(len(w)) == len(w) - 1]) for w in enlarged[:-1]]
    return hidden + enlarged[-1:]


def margins(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """z_y − max of the other logits, in float64; −∞ where a logit is not finite."""
    others = logits.astype(np.float64)
    rows = np.arange(len(y))
    own = others[rows, y]
    others[rows, y] = -np.inf
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(logits).all(axis=1), own - others.max(axis=1), -np.inf)
