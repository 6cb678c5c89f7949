"""The certificate that users hold: reading it, saving it and using its model."""

import dataclasses
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates import storage, wording
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.holdout.answering import answer_table
from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.record import Record, Source, Statement
from keras_gibbs_core.predictors.predictor import Runner
from keras_gibbs_core.provenance.pac_bayes.network import StochasticCertificate
from keras_gibbs_core.provenance.pac_bayes.record import LearnedRecord, PacBayesRecord
from keras_gibbs_core.samples.labels import Classes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Guarantees about one model. Printing it gives each as a sentence, with its assumptions.

    `certify_holdout`, `certify_predictions`, `train_compressed`, `train_certified` and
    `load_certificate` return one.
    """

    _record: Record
    _arrays: dict[str, np.ndarray]
    _runner: Runner | None
    _framework: Framework

    @property
    def model(self) -> Any:
        """The certified model, or None if the certificate holds only its predictions."""
        return None if self._runner is None else self._runner.model

    @property
    def error_bound(self) -> float:
        """The guarantee: with probability 1 − δ, the model's true error is at most this."""
        return self._record.error_bound

    @property
    def delta(self) -> float:
        """All guarantees of the certificate hold together with probability 1 − δ."""
        return self._record.delta

    @property
    def method(self) -> str:
        """One of "holdout", "compression", "data_free" and "learned"."""
        return self._record.method

    @property
    def n(self) -> int:
        """The number of counted examples."""
        return self._record.n

    @property
    def empirical_error(self) -> float:
        """The model's error on the counted examples, an indicator."""
        return self._record.errors / self.n

    @property
    def threshold(self) -> float | None:
        """The certified model answers the positive class where its probability is above this."""
        return self._record.decision().threshold

    @property
    def min_confidence(self) -> float | None:
        """The certified model abstains where its largest probability is below this."""
        return self._record.decision().min_confidence

    @property
    def statements(self) -> pd.DataFrame:
        """A row for each guarantee. `bound` is the guarantee, and `observed` is an indicator."""
        rows = [msgspec.structs.astuple(each) for each in self._record.statements]
        table = pd.DataFrame(rows, columns=Statement.__struct_fields__)
        return table.astype({"observed": float})

    @property
    def class_error_bounds(self) -> tuple[float, ...] | None:
        """With `per_class=True`, a guarantee on the examples of each class, in the classes' order."""
        statements = self._record.statements
        return tuple(each.bound for each in statements if each.rate == "class_error") or None

    @property
    def picked(self) -> np.ndarray | None:
        """From `train_compressed`, the row number in `x` of each unit of the model's hidden layer."""
        return self._arrays["picked"].copy() if "picked" in self._arrays else None

    @property
    def stochastic(self) -> StochasticCertificate | None:
        """From `train_certified`, the posterior and its own certificate."""
        if not isinstance(self._record, PacBayesRecord):
            return None
        return StochasticCertificate.of(self._record, self._arrays)

    @property
    def holdout_bound(self) -> float | None:
        """With a learned prior, the held-out guarantee for `prior_model`."""
        return self._record.holdout.error_bound if isinstance(self._record, LearnedRecord) else None

    @property
    def prior_model(self) -> Any:
        """With a learned prior, a new copy of the network at its centre. Otherwise None."""
        if not isinstance(self._record, LearnedRecord):
            return None
        return self._framework.prior_model(self._record, self._arrays)

    def __repr__(self) -> str:
        return wording.text(self._record)

    def bound(self, rate: str = "error", *, subgroup: Any = None) -> float:
        """Return one guarantee.

        Args:
            rate: a name in the `rate` column of `statements`.
            subgroup: a value of `by`, as "column=value" if `by` had several columns and more than
                one of them holds that value.

        Returns:
            The bound, on the side that `statements` gives.

        Raises:
            ValueError: if the certificate has no such statement.
        """
        statements = self._record.statements
        checks.one_of(
            rate, dict.fromkeys(each.rate for each in statements), "rate of this certificate"
        )
        bounds = {each.subgroup: each.bound for each in statements if each.rate == rate}
        if subgroup is None and None in bounds:
            return bounds[None]
        names = [name for name in bounds if name is not None]
        if not names:
            raise ValueError("This certificate has no subgroups. Make one with `by=`.")
        fitting = [name for name in names if name.endswith(f"={subgroup}")]
        is_short = len(fitting) == 1 and str(subgroup) not in names
        return bounds[fitting[0] if is_short else checks.one_of(str(subgroup), names, "subgroup")]

    def predict(self, x: Any) -> pd.DataFrame:
        """Return the certified model's answers, with its cut-off applied.

        Args:
            x: new rows, as the model takes them.

        Returns:
            A DataFrame on the index of `x`. `answer` is missing where the model abstains. If the
            model gives scores, each class has a column `probability_<class>`, an indicator.

        Raises:
            ValueError: if the certificate holds no model.
            VerificationError: if a Keras model has changed since it was certified.
        """
        return answer_table(self._as_model(), x)

    def save(self, path: files.PathLike, *, overwrite: bool = False) -> None:
        """Write a folder for `load_certificate` and `verify`.

        Args:
            path: a new or empty folder.
            overwrite: replace an earlier certificate. No other folder is ever replaced.

        Raises:
            FileExistsError: if something is at `path`.
            VerificationError: if a Keras model has changed since it was certified.
        """
        contents = self._contents()
        path = Path(path)
        is_certificate = (path / storage.RECORD).exists() and all(
            entry.name in storage.FILES for entry in path.iterdir()
        )
        with files.atomic(path, overwrite=overwrite and is_certificate) as folder:
            folder.mkdir()
            for name, content in contents.items():
                (folder / name).write_bytes(content)

    def export(self, path: files.PathLike, *, overwrite: bool = False) -> None:
        """Write a SavedModel of `model` that applies the cut-off, with the certificate inside.

        Args:
            path: a new or empty folder.
            overwrite: replace an earlier export.

        Raises:
            ValueError: if the model is not a Keras model.
            VerificationError: if it has changed since it was certified.
        """
        model = self._as_model()
        assert model.runner is not None
        decision = msgspec.to_builtins(model.decision) | {"class_names": self._record.class_names}
        model.runner.export(
            path, self._contents(), overwrite, from_logits=model.from_logits, decision=decision
        )

    def _contents(self) -> dict[str, bytes]:
        if self._runner is None:
            return storage.pack(self._record, self._arrays, None)
        self._runner.check_unchanged(self._record.weights_sha256)
        model = self._runner.file_content() if isinstance(self._record, HoldoutRecord) else None
        return storage.pack(self._record, self._arrays, model)

    def _as_model(self) -> Model:
        """The model with all that decides its answers."""
        record = self._record
        if self._runner is None:
            raise ValueError(
                "This certificate holds a model's predictions, and not the model. Run the model "
                "yourself, and apply `threshold` or `min_confidence` if the certificate has one."
            )
        self._runner.check_unchanged(record.weights_sha256)
        model = Model(
            self._runner,
            classes=Classes.named(record.class_names) if record.class_names else None,
            expects_scores=record.decision().has_cutoff,
            decision=record.decision(),
            pixels=record.pixels,
        )
        if not isinstance(record, HoldoutRecord):
            return model
        return dataclasses.replace(model, columns=record.columns, from_logits=record.from_logits)

    def _with_source(self, source: Source) -> "Certificate":
        """A copy that notes how a command read the rows, so that later commands need no options."""
        record = msgspec.structs.replace(self._record, source=source)
        return dataclasses.replace(self, _record=record)


def read_certificate(framework: Framework, path: files.PathLike) -> Certificate:
    record, arrays, model_file = storage.unpack(storage.locate(path))
    return Certificate(
        record, arrays, framework.stored_model(record, arrays, model_file), framework
    )


def load_certificate(path: files.PathLike) -> Certificate:
    """Read a saved or exported certificate without its model, and check its hashes.

    Args:
        path: the folder from `cert.save`, `cert.export` or a command.

    Returns:
        The `Certificate`. Only `verify` checks its claim.

    Raises:
        VerificationError: if a file is damaged or malformed.

    Examples:
        >>> import tempfile, keras_gibbs_core as core
        >>> folder = tempfile.mkdtemp()
        >>> core.certify_predictions([0, 1] * 50, [0, 1] * 50).save(folder)
        >>> core.load_certificate(folder).n
        100
    """
    return read_certificate(Framework(), path)
