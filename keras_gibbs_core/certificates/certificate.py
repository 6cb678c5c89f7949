"""The certificate that users hold: reading it, saving it and using its model."""

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates import expectations, storage, wording
from keras_gibbs_core.certificates.conventions import Conventions
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Model, Record
from keras_gibbs_core.claims.plan import CLASS_ERROR
from keras_gibbs_core.claims.risks.kinds import Side
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.predictors import new_rows
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.probes import Probe
from keras_gibbs_core.predictors.rules import Abstain, Threshold
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import for_stdout, quoted
from keras_gibbs_core.provenance.pac_bayes.provenance import Learned, PacBayes
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticCertificate
from keras_gibbs_core.samples import containers, conversions, indexes, seen
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.files import Source


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Guarantees about one model. Printing it gives them as sentences, with their assumptions.

    `certify_holdout`, `certify_predictions`, `train_replayable`, `train_compressed`,
    `train_certified` and `load_certificate` return one.

    Attributes:
        record: what `certificate.json` holds.
        arrays: a trained model's weights, and the guard against rows that the model has met.
        shipped: the model with all that decides its answers, if the certificate holds it.
        framework: what stores and exports the model.
        conventions: how the rows were hashed.
        probe: rows by which a change to the model shows. They are never saved.
        history: from `train_replayable`, a row for each epoch. It is not saved either.
    """

    record: Record
    arrays: dict[str, np.ndarray]
    shipped: Shipped | None
    framework: Framework
    conventions: Conventions = dataclasses.field(default_factory=Conventions)
    probe: Probe | None = None
    history: pd.DataFrame | None = None

    @property
    def model(self) -> Any:
        """The certified model before any cut-off, or None if the certificate does not hold it."""
        return self.shipped and self.shipped.predictor.model

    @property
    def error_bound(self) -> float:
        """The guarantee: with probability 1 − δ, the model's true error is at most this.

        It is 1 for an audit that did not ask for the error.
        """
        return self.record.error.bound

    @property
    def delta(self) -> float:
        """All guarantees of the certificate hold together with probability 1 − δ."""
        return self.record.plan.delta

    @property
    def method(self) -> str:
        """Such as "holdout", "replay", "audit", "compression", "data_free" or "learned"."""
        return self.record.provenance.method

    @property
    def n(self) -> int:
        """The number of counted examples."""
        return self.record.counted

    @property
    def empirical_error(self) -> float | None:
        """The model's error on the counted examples, an indicator. For a pool it is an estimate."""
        error = self.record.error
        return error.observed if error.events is None else error.events / error.trials

    @property
    def threshold(self) -> float | None:
        """The certified model answers the positive class where its probability is above this."""
        rule = self.record.plan.rule
        return rule.cut if isinstance(rule, Threshold) else None

    @property
    def min_confidence(self) -> float | None:
        """The certified model abstains where its largest probability is below this."""
        rule = self.record.plan.rule
        return rule.cut if isinstance(rule, Abstain) else None

    @property
    def statements(self) -> pd.DataFrame:
        """A row for each guarantee. `bound` is the guarantee, and `observed` is an indicator."""
        rows = [msgspec.structs.astuple(each) for each in self.record.statements]
        return pd.DataFrame(rows, columns=Statement.__struct_fields__).astype({"observed": float})

    @property
    def class_error_bounds(self) -> tuple[float, ...] | None:
        """With `per_class=True`, a guarantee on the examples of each class, in the classes' order."""
        wanted = (CLASS_ERROR, "at most")
        return tuple(s.bound for s in self.record.statements if (s.rate, s.side) == wanted) or None

    @property
    def picked(self) -> np.ndarray | None:
        """From `train_compressed`, the row number in `x` of each unit of the model's hidden layer."""
        return self.arrays["picked"].copy() if "picked" in self.arrays else None

    @property
    def stochastic(self) -> StochasticCertificate | None:
        """From `train_certified`, the posterior and its own certificate."""
        provenance = self.record.provenance
        if not isinstance(provenance, PacBayes):
            return None
        own = self.statement("stochastic_error")
        network = provenance.stochastic_network(self.arrays)
        return StochasticCertificate(own.bound, provenance.figures.kl, own.observed or 0.0, network)

    @property
    def holdout_bound(self) -> float | None:
        """With a learned prior, the held-out guarantee for `prior_model`."""
        return self.bound("prior_error") if isinstance(self.record.provenance, Learned) else None

    @property
    def prior_model(self) -> Any:
        """With a learned prior, a new copy of the network at its centre. Otherwise None."""
        provenance = self.record.provenance
        if not isinstance(provenance, Learned):
            return None
        network = provenance.network(self.record.plan, self.arrays, "prior")
        return self.framework.network_predictor(network, self.arrays).model

    def __repr__(self) -> str:
        return for_stdout(wording.text(self.record))

    def bound(
        self, rate: str = "error", *, subgroup: Any = None, side: Side | None = None
    ) -> float:
        """Return one guarantee.

        Args:
            rate: a name in the `rate` column of `statements`.
            subgroup: a class, or a value of `by`, as "column=value" if `by` had several columns and
                more than one of them holds that value.
            side: "at most" or "at least", after `sides="both"`. By default it is the side on which
                the rate is usually promised.

        Returns:
            The bound, on the side that `statements` gives.

        Raises:
            ValueError: if the certificate has no such statement.
        """
        return self.statement(rate, subgroup=subgroup, side=side).bound

    def statement(self, rate: str, *, subgroup: Any = None, side: Side | None = None) -> Statement:
        """Return the whole statement of which `bound` returns the guarantee."""
        rates = dict.fromkeys(each.rate for each in self.record.statements)
        checks.one_of(rate, rates, "rate of this certificate")
        found = [each for each in self.record.statements if each.rate == rate]
        side = checks.one_of(side or found[0].side, ("at most", "at least"), "`side`")  # type: ignore[assignment]
        by_name = {each.subgroup: each for each in found if each.side == side}
        if not by_name:
            raise ValueError(
                f"This certificate bounds `{rate}` only on the side {found[0].side!r}. Make one with "
                "sides='both' (--sides both)."
            )
        if subgroup is None and None in by_name:
            return by_name[None]
        names = [name for name in by_name if name is not None]
        if not names:
            raise ValueError("This certificate has no subgroups. Make one with `by=`.")
        if subgroup is None:
            raise ValueError(
                f"`{rate}` has a bound for each of {quoted(names)}, and none for all rows. Read one "
                f"with bound({rate!r}, subgroup={names[0]!r})."
            )
        fitting = [name for name in names if name.endswith(f"={subgroup}")]
        is_short = len(fitting) == 1 and str(subgroup) not in names
        return by_name[fitting[0] if is_short else checks.one_of(str(subgroup), names, "subgroup")]

    def meets(self, *expected: str) -> expectations.Verdict:
        """Return whether the guarantees show all that is expected.

        Args:
            *expected: a rate of this certificate, <= or >=, and a number, as in "recall>=0.8".

        Returns:
            A verdict that is true or false. Printing it says why.

        Raises:
            ValueError: if the certificate has no statement on such a rate and side.
        """
        if not expected:
            raise ValueError("`meets` needs at least one expectation, as in 'recall>=0.8'.")
        wanted = [expectations.Expectation.parse(text) for text in expected]
        pairs = [(each, self.statement(each.rate, side=each.side)) for each in wanted]
        risks = self.record.plan.risks()
        for each in wanted:
            is_share = each.rate not in risks or risks[each.rate].unit != "number"
            # Nobody allows a model to be 25 points worse, so such a number was meant in points.
            is_lax = each.rate in risks and risks[each.rate].unit == "points" and each.slack >= 0.25
            if (is_share and abs(each.value) > 1) or is_lax:
                raise ValueError(
                    f"`{each.rate}` is a share of 1, and no percentage: half a point is 0.005. "
                    f"Received: {each}."
                )
        if self.record.indicators.majority_error == 0:
            for each in wanted:
                if not each.rate.startswith(("recall", "false_positive_rate")):
                    reason = f"{each} is not shown: every counted row is of one class."
                    return expectations.Verdict(False, (reason,))
        return expectations.judge(pairs, self.n)

    def predict(self, x: Any, *, allow_unknown: Sequence[str] = ()) -> pd.DataFrame:
        """Return the certified model's answers, with its cut-off applied.

        Args:
            x: new rows, as the model takes them.
            allow_unknown: a table model's columns that may be missing, or unknown to it, far more
                often than in training. Fewer than 100 rows are not checked for that.

        Returns:
            A DataFrame on the index of `x`. `answer` is missing where the model abstains or its
            scores are NaN. A short list is in `answers`. If the model gives scores, each class has a
            column `probability_<class>`, an indicator.

        Raises:
            ValueError: if the certificate holds no model.
            VerificationError: if the model has changed since it was certified.
        """
        model = self._checked_model()
        encoding = model.predictor.encoding
        indexes.refuse_misaligned(x=x)
        if self.probe is not None:
            x = conversions.in_order_of(self.probe.x, x)
            new_rows.check(self.probe, model.call, model.select(x), has_own_reader=bool(encoding))
        if encoding and not set(encoding.names) <= set(allow_unknown):
            with warnings.catch_warnings(action="ignore"):  # the model's own call gives them
                matrix = encoding.to_matrix(containers.as_plain(x))
            encoding.refuse_lost_columns(
                encoding.count_unusable(matrix), len(matrix), allow_unknown
            )
        return model.answer_table(x)

    def save(self, path: files.PathLike, *, overwrite: bool = False) -> None:
        """Write a folder for `load_certificate` and `verify`.

        Args:
            path: a new or empty folder.
            overwrite: replace an earlier certificate. No other folder is ever replaced.

        Raises:
            FileExistsError: if something is at `path`.
            VerificationError: if the model has changed since it was certified.
        """
        contents = self._contents()
        path = Path(path)
        is_certificate = (path / storage.RECORD).exists() and all(
            entry.name in storage.FILES and entry.is_file() for entry in files.entries(path)
        )
        with files.atomic(path, overwrite=overwrite and is_certificate) as folder:
            folder.mkdir()
            for name, content in contents.items():
                (folder / name).write_bytes(content)

    def export(self, path: files.PathLike, *, overwrite: bool = False) -> None:
        """Write a SavedModel that gives the certified answers, with the certificate inside.

        Args:
            path: a new or empty folder.
            overwrite: replace an earlier export.

        Raises:
            ValueError: if the model is not a Keras model.
            VerificationError: if it has changed since it was certified.
        """
        model, probe = self.unchanged_model(), self.probe
        answered = (probe.x, model.predictions(probe.outputs)) if probe else None
        self.framework.export(
            model.predictor, self.record, Path(path), self._contents(), overwrite, answered
        )

    def unchanged_model(self) -> Shipped:
        """Return `shipped`, once it has shown itself to be the model that was certified."""
        with self.shipped.predictor.counting() if self.shipped else contextlib.nullcontext():
            return self._checked_model()

    def _checked_model(self) -> Shipped:
        """Outside `counting`, the model may answer from what it compiled when it was certified."""
        if self.shipped is None:
            raise ValueError(
                "This certificate holds no model. Run the model yourself, and apply `threshold` or "
                "`min_confidence` if the certificate has one."
            )
        self.shipped.predictor.check_unchanged(self.record.model.weights_sha256)
        if self.probe is not None:
            self.probe.check_unchanged(self.shipped.call)
        return self.shipped

    def cutoff_rows(self) -> seen.Seen:
        """Return the guard that knows the rows on which the model's cut-off was chosen."""
        return storage.cutoff_rows(self.arrays)

    def with_source(self, source: Source) -> "Certificate":
        """Return a copy that says how its rows were read from a file, so `verify` needs no options."""
        rows = msgspec.structs.replace(self.record.rows, source=source)
        return dataclasses.replace(self, record=msgspec.structs.replace(self.record, rows=rows))

    def _contents(self) -> dict[str, bytes]:
        model = None
        if self.shipped is not None:
            predictor = self.unchanged_model().predictor
            if not self.record.provenance.TRAINS:
                model = self.framework.model_bytes(
                    predictor, self.record, self.arrays, self._check_stored
                )
        return storage.pack(self.record, self.arrays, model)

    def _check_stored(self, stored: Predictor) -> None:
        if self.probe is None or self.shipped is None:
            return
        # A file has no loss, so only the record says that one linear unit is a logit.
        from_logits = self.record.model.from_logits
        loaded = dataclasses.replace(self.shipped, predictor=stored, from_logits=from_logits)
        try:
            self.probe.check_unchanged(loaded.call)
        except VerificationError:
            raise ValueError(
                "The model gives other outputs once it is saved and loaded, so its files would not "
                "give the certified answers. Look for a layer whose state is not all in its weights, "
                "such as a `Normalization` that was filled by `set_weights`, or for a changed setting "
                "such as Keras's epsilon. Or load the saved model in a new process, and certify that."
            ) from None


def stated_classes(names: tuple[str, ...], model: Model) -> Classes | None:
    """A record's classes. An early one may know them only by number, and not how many there are."""
    if not names:
        return None
    return dataclasses.replace(Classes.named(names), is_declared=model.has_listed_classes)


def as_certified(predictor: Predictor, record: Record) -> Shipped:
    """A predictor that is run and read as the record says."""
    plan, model = record.plan, record.model
    return Shipped(
        predictor,
        classes=stated_classes(plan.classes, model),
        columns=model.columns,
        from_logits=model.from_logits,
        rule=plan.rule,
        positive=plan.positive,
        needs_scores=any("scores" in risk.needs for risk in plan.risks().values()),
        pixels=model.pixels,
        has_one_score=model.has_one_score,
    )


def read_certificate(framework: Framework, path: files.PathLike) -> Certificate:
    stored = storage.unpack(storage.locate(path))
    record, arrays = stored.record, stored.arrays
    predictor = None
    if network := record.provenance.network(record.plan, arrays):
        predictor = framework.network_predictor(network, arrays)
    elif stored.model_file is not None:
        predictor = framework.load(stored.model_file, record, arrays)
    shipped = as_certified(predictor, record) if predictor else None
    return Certificate(record, arrays, shipped, framework, stored.conventions)


def load_certificate(path: files.PathLike) -> Certificate:
    """Read a saved or exported certificate without any Keras model, and check its hashes.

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
