"""An audit: plan, draw the rows to label, and certify."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates import audit_files, audit_summary, pools
from keras_gibbs_core.certificates.audit_files import (
    DRAW,
    FORMAT_VERSION,
    PLAN,
    Design,
    Draw,
    StoredPlan,
)
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.provenance.audit import drawing, forecast, positions, rates
from keras_gibbs_core.provenance.audit.names import NO_LABEL
from keras_gibbs_core.provenance.audit.parts import Part
from keras_gibbs_core.provenance.audit.pool import Columns, Pool
from keras_gibbs_core.provenance.audit.provenance import Audited
from keras_gibbs_core.samples.files import Source


@dataclasses.dataclass(eq=False, repr=False)
class Audit:
    """A plan to label some rows of a pool. `plan_audit` and `load_audit` return one.

    Printing it gives its digest, how the labels will be spent, and the bounds to expect.

    Attributes:
        design: all that is fixed before the draw.
        pool: what is known of each row. It is never saved.
        source: how a command read the pool.
        drawn: the one draw, once it has been made.
        folder: where the audit was saved or loaded from. The draw is recorded there.
    """

    design: Design
    pool: Pool
    source: Source | None = None
    drawn: Draw | None = None
    folder: Path | None = None

    @property
    def digest(self) -> str:
        """The hash of the pool and the plan. Send it to a reviewer before they choose the nonce."""
        return self.design.digest

    @functools.cached_property
    def _parts(self) -> list[Part]:
        return drawing.allotted(self.pool, self.design.budget)

    @functools.cached_property
    def _draws(self) -> list[np.ndarray]:
        return drawing.drawn(self._parts, len(self.pool), self._the_draw().key)

    def _the_draw(self) -> Draw:
        if self.drawn is None:
            raise ValueError("No rows have been drawn yet. Draw them first.")
        return self.drawn

    @property
    def rows(self) -> np.ndarray:
        """The positions that `draw` returned."""
        return drawing.shuffled(self._draws, self._the_draw().key)

    def forecast(self, budget: int | None = None) -> pd.DataFrame:
        """Return the bounds to expect, which are indicators.

        Args:
            budget: another number of labels than the plan's.

        Returns:
            A row for each statement. `flawless` is its bound if the labels show no mistake.
            `expected` is its bound if the judge, or else the model's probabilities, are right.

        Raises:
            ValueError: if the budget is too small for the questions.
        """
        budget = self.design.budget if budget is None else checks.count(budget, "budget")
        return forecast.bounds(self.pool, budget)

    def draw(self, nonce: str | None = None) -> np.ndarray:
        """Draw the rows to label. The same plan and nonce always give the same rows.

        Args:
            nonce: ASCII letters, digits and "-" that a reviewer made up after they had seen `digest`.
                Without one, the certificate rests on your word that you planned and drew once.

        Returns:
            Their positions in the pool, from 0, in a random order. They are at most `budget`.

        Raises:
            ValueError: if the audit has been drawn with another nonce.
        """
        wanted = Draw(FORMAT_VERSION, self.digest, nonce)
        earlier = self.drawn or (self.folder and audit_files.stored_draw(self.folder, self.digest))
        if earlier and earlier != wanted:
            how = (
                "without a nonce" if earlier.nonce is None else f"with the nonce {earlier.nonce!r}"
            )
            raise ValueError(
                f"This audit has been drawn already, {how}. A second draw is refused, since the "
                "better of two would give a false guarantee."
            )
        if self.folder and not earlier:
            files.write_json(self.folder / DRAW, msgspec.to_builtins(wanted))
        self.drawn = wanted
        return self.rows

    def certify(
        self, labels: pd.Series | Mapping[int, Any], *, other_classes: Sequence[Any] = ()
    ) -> Certificate:
        """Guarantee the plan's rates on the pool.

        Args:
            labels: a Series or dict from each drawn position to its class. A drawn row without a
                label counts against the model, and you may certify again when it has one.
            other_classes: classes among the labels that the plan does not name. Where it has a
                class such as "not fraud", they are that. Otherwise the model is wrong on them.

        Returns:
            A `Certificate` whose method is "audit".

        Raises:
            ValueError: if a row was not drawn or has two labels, or a label is none of the classes.
        """
        design, rows = self.design, self.rows
        if not pd.api.types.is_list_like(other_classes):
            other_classes = [] if other_classes is None else [other_classes]
        found = positions.labels_by_row(self.pool, rows, labels, other_classes)
        provenance = Audited(
            pool=design.pool,
            counted=len(rows),
            budget=design.budget,
            digest=self.digest,
            nonce=self._the_draw().nonce,
            unlabelled=int(np.count_nonzero(found.positions[rows] == NO_LABEL)),
            other_classes=found.other_classes,
        )
        stated = rates.statements(self.pool, self._parts, self._draws, found.positions)
        record = pools.record_of(design.plan, design.model, provenance, stated, found, self.source)
        return Certificate(record, {}, None, Framework())

    def save(self, path: files.PathLike) -> None:
        """Write a folder for `load_audit`. It holds nothing about one row.

        Args:
            path: a new or empty folder, or the audit's own, which is always up to date.

        Raises:
            FileExistsError: if something else is at `path`.
        """
        if (path := Path(path).resolve()) == self.folder and path.exists():
            return
        stored = StoredPlan(FORMAT_VERSION, self.design, self.digest, self.source)
        with files.atomic(path) as folder:
            files.write_json(folder / PLAN, msgspec.to_builtins(stored))
            if self.drawn:
                files.write_json(folder / DRAW, msgspec.to_builtins(self.drawn))
        self.folder = path

    def __repr__(self) -> str:
        return audit_summary.text(self.pool, self.design.budget, self.digest)


def plan_audit(
    predictions: Any,
    *,
    budget: int,
    rates: Sequence[str] = (),
    positive: Any = None,
    threshold: float | None = None,
    by: Any = None,
    against: Any = None,
    judge: Any = None,
    ids: Any = None,
    delta: float = 0.05,
    classes: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    model_file: files.PathLike | None = None,
) -> Audit:
    """Plan which rows of a pool to label, for a guarantee about that pool and no other rows.

    The only chance is in the audit's own draw. So the rows may depend on each other in any way, and
    the model may have been trained on them.

    Args:
        predictions: for every row of the pool, the model's answer, its probability of `positive`,
            or its score for each class.
        budget: the most labels that you will buy.
        rates: any of "error", "precision", "recall", "false_positive_rate",
            "negative_predictive_value" and "f1". By default it is the error, or with `against` only
            the difference. The first is the certificate's claim.
        positive: the class that recall and precision are about. It may be left out for 0 and 1.
        threshold: answer `positive` where its probability is above this. The default is 0.5.
        by: a column, or a DataFrame of several. Each subgroup gets labels and statements of its own.
        against: an old model's answers. It adds "error_difference".
        judge: a cheap label for every row. A good one tightens the bound on the error, and a bad
            one cannot make it false.
        ids: a different value for each row, or a DataFrame with that column first and then those
            that labellers will see. They enter the digest, so no example can be swapped later.
        delta: the chance that any statement of the certificate is false.
        classes: all classes, in the order of the scores. By default they are those that the
            predictions name.
        from_logits: whether the scores are logits.
        model_file: the model's file, whose name and hash enter the digest.

    Returns:
        An `Audit`. Print it before you buy any label.

    Raises:
        ValueError: if the columns do not fit each other, or the budget is too small.

    Examples:
        >>> import numpy as np
        >>> answers = np.repeat(["fraud", "ok"], [100, 9900])
        >>> truth = np.repeat(["fraud", "ok"], [80, 9920])
        >>> audit = plan_audit(answers, budget=100, positive="fraud", rates=["precision"])
        >>> audit.certify({row: truth[row] for row in audit.draw()}).bound("precision")
        0.8
    """
    request = Request.checked(delta=delta, threshold=threshold, positive=positive, rates=rates)
    given = Columns(predictions, against, judge, by, ids)
    return planned(given, request, budget, classes, from_logits, model_file)


def planned(
    given: Columns,
    request: Request,
    budget: int,
    classes: Sequence[Any] | None,
    from_logits: bool | None,
    model_file: files.PathLike | None,
) -> Audit:
    budget = checks.count(budget, "budget")
    positions.refuse_other_numbers(given)
    pool, model = pools.planned(given, request, classes, from_logits, model_file)
    audit = Audit(Design(plan=pool.plan, model=model, pool=pool.hashes, budget=budget), pool)
    _ = audit._parts  # a budget that is too small is refused now
    return audit


def load_audit(
    path: files.PathLike,
    predictions: Any,
    *,
    by: Any = None,
    against: Any = None,
    judge: Any = None,
    ids: Any = None,
) -> Audit:
    """Open a saved audit. Its folder holds only hashes of the pool, so pass the pool again.

    Args:
        path: the folder from `audit.save` or `keras-gibbs audit plan`.
        predictions, by, against, judge, ids: as `plan_audit` got them.

    Returns:
        The `Audit`, with its draw if it has one.

    Raises:
        ValueError: if the pool has changed, or the folder is damaged.

    Examples:
        >>> import tempfile, keras_gibbs_core as core
        >>> folder, answers = tempfile.mkdtemp(), [0, 1] * 50
        >>> core.plan_audit(answers, budget=20).save(folder)
        >>> len(load_audit(folder, answers).draw())
        20
    """
    return opened(Path(path), Columns(predictions, against, judge, by, ids))


def opened(folder: Path, given: Columns) -> Audit:
    stored = audit_files.stored_plan(folder)
    design, drawn = stored.design, audit_files.stored_draw(folder, stored.digest)
    positions.refuse_other_numbers(given)
    pool = pools.pool_of(given, design.plan, design.model)
    design.pool.check(pool.hashes)
    return Audit(design, pool, stored.source, drawn, folder.resolve())
