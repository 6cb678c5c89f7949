"""An audit: plan, draw the rows to label, and certify."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.bounds import checks
from keras_gibbs_core.certificates import pools, wording
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Model
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.printing import bullets, for_stdout, printable, quoted
from keras_gibbs_core.provenance.audit import drawing, forecast, rates
from keras_gibbs_core.provenance.audit.parts import Part
from keras_gibbs_core.provenance.audit.pool import (
    NO_LABEL,
    UNSURE,
    Columns,
    Matched,
    Pool,
    PoolHashes,
    matched,
)
from keras_gibbs_core.provenance.audit.provenance import Audited
from keras_gibbs_core.records import Size, Strict, json_hash
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.labels import Labels

FORMAT_VERSION = 1
PLAN = "audit.json"
DRAW = "draw.json"
_LARGER = 4
# To a reviewer who only reads the claim, each text that looked like theirs would be another draw.
_NONCE = re.compile(r"[A-Za-z0-9-]+( [A-Za-z0-9-]+)*")


class Design(Strict, frozen=True, kw_only=True):
    """All that is fixed before the draw. Its hash is the audit's digest."""

    plan: Plan
    model: Model
    pool: PoolHashes
    budget: Size

    @property
    def digest(self) -> str:
        return json_hash(_without_defaults(self))


def _without_defaults(value: Any) -> Any:
    """A field that a later release adds, with a default, must leave a stored digest as it is."""
    if isinstance(value, tuple):
        return list(map(_without_defaults, value))
    if not isinstance(value, msgspec.Struct):
        return value
    config = value.__struct_config__
    found = {config.tag_field: config.tag} if config.tag else {}
    for field in msgspec.structs.fields(value):
        if (own := getattr(value, field.name)) != field.default:
            found[field.name] = _without_defaults(own)
    return found


class StoredPlan(Strict, frozen=True):
    """What `audit.json` holds. `source` says how a command read the pool."""

    format_version: int
    design: Design
    digest: str
    source: Source | None = None


class Draw(Strict, frozen=True):
    """What `draw.json` holds."""

    format_version: int
    digest: str
    nonce: str | None

    def __post_init__(self) -> None:
        nonce = self.nonce
        if nonce is not None and not (isinstance(nonce, str) and _NONCE.fullmatch(nonce)):
            raise ValueError(
                "A nonce is text of ASCII letters, digits and '-', with one space between words. "
                f"Received: {nonce!a}."
            )

    @property
    def key(self) -> str:
        return json_hash([self.digest, self.nonce])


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
        earlier = self.drawn or (self.folder and _stored_draw(self.folder, self.digest))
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

    def certify(self, labels: pd.Series | Mapping[int, Any]) -> Certificate:
        """Guarantee the plan's rates on the pool.

        Args:
            labels: a Series or dict from each drawn position to its class. A drawn row without a
                label counts against the model, and you may certify again when it has one.

        Returns:
            A `Certificate` whose method is "audit".

        Raises:
            ValueError: if a row was not drawn or has two labels, or a label is none of the classes.
        """
        design, rows = self.design, self.rows
        found = self._by_row(labels, rows)
        provenance = Audited(
            pool=design.pool,
            counted=len(rows),
            other=found.other,
            budget=design.budget,
            digest=self.digest,
            nonce=self._the_draw().nonce,
            unlabelled=int(np.count_nonzero(found.positions[rows] == NO_LABEL)),
        )
        stated = rates.statements(self.pool, self._parts, self._draws, found.positions)
        record = pools.record_of(design.plan, design.model, provenance, stated, found, self.source)
        return Certificate(record, {}, None, Framework())

    def _by_row(self, labels: Any, rows: np.ndarray) -> Matched:
        if not isinstance(labels, pd.Series | Mapping):
            raise ValueError(
                "Expected the labels as a Series or dict from each drawn position to its label, as "
                f"in dict(zip(rows, labels)). Received: {type(labels).__name__}."
            )
        given = pd.Series(dict(labels), dtype=object) if isinstance(labels, Mapping) else labels
        keys = (given := given.dropna()).index
        could_be_reset = len(keys) > 0 and keys.isin(range(len(rows))).all()
        if isinstance(labels, pd.Series) and could_be_reset and list(labels.index) != list(rows):
            raise ValueError(
                "The index of the labels may only number them from 0, and not give their positions "
                "in the pool. Pass a dict, as in dict(zip(rows, labels))."
            )
        if not (is_drawn := keys.isin(rows)).all():
            raise ValueError(
                f"A label is under {keys[~is_drawn].tolist()[0]!r}, which is not the position of a "
                "drawn row. Pass the labels of the drawn rows alone, each under the number that "
                "`draw` gave, and not under its id."
            )
        if not keys.is_unique:
            raise ValueError(f"Row {keys[keys.duplicated()][0]} has two labels. Keep one.")
        found, positions = np.full(len(self.pool), NO_LABEL, np.int32), keys.to_numpy(int)
        if given.empty:
            return Matched(found)
        drawn = matched(self.pool.plan, Labels.of(given, "`labels`"))
        found[positions] = drawn.positions
        return dataclasses.replace(drawn, positions=found)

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
        plan, budget = self.design.plan, self.design.budget
        lines = [
            f"An audit of a pool of {len(self.pool):,} rows, with at most {budget:,} labels.",
            f"Digest: {self.digest}",
            printable(f"The classes are {quoted(plan.classes)}."),
            *bullets("The labels go to:", forecast.spending(self.pool, self._parts)),
        ]
        if unsure := np.count_nonzero(self.pool.answers == UNSURE):
            lines.append(
                f"{unsure:,} row(s) have tied scores, or rounded ones at the threshold, and count "
                "against the model. Pass its answers to avoid that."
            )
        now, later = self.forecast(), self.forecast(_LARGER * budget)
        cases = {"expected": forecast.basis(self.pool), "flawless": "the labels show no mistake"}
        for column, case in cases.items():
            expected = [
                f"{each.rate}{'' if pd.isna(each.subgroup) else f' in {each.subgroup!r}'}: "
                f"{each.side} {_figure(first, each)}, or "
                f"{_figure(second, each)} with {_LARGER * budget:,} labels"
                for each, first, second in zip(
                    now.itertuples(), now[column], later[column], strict=True
                )
                if case
            ]
            lines += bullets(f"Bounds to expect if {case} (indicators):", expected)
        return for_stdout("\n".join(lines))


def _figure(bound: float, question: Any) -> str:
    text = wording.percent(bound, question.side)
    return text.replace("%", " points") if question.rate == "error_difference" else text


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
        ids: a different value for each row, which ties the digest to these very rows.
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
    _refuse_other_numbers(given)
    pool, model = pools.planned(given, request, classes, from_logits, model_file)
    audit = Audit(Design(plan=pool.plan, model=model, pool=pool.hashes, budget=budget), pool)
    _ = audit._parts  # a budget that is too small is refused now
    return audit


def _refuse_other_numbers(given: Columns) -> None:
    """`draw` gives positions, and `truth[row]` would look them up in such an index."""
    for name, value in vars(given).items():
        for column in value.values() if isinstance(value, Mapping) else [value]:
            if not isinstance(column, pd.Series | pd.DataFrame):
                continue
            index = column.index.get_level_values(0).to_numpy()
            kind = pd.api.types.infer_dtype(index)
            has_numbers = "integer" in kind or kind == "floating"
            if has_numbers and not np.array_equal(index, np.arange(len(index))):
                raise ValueError(
                    f"The index of `{name}` holds other numbers than 0, 1, ... in order. An audit "
                    "names rows by position, so looking them up would find other rows. Call "
                    "`reset_index(drop=True)` on the whole table first."
                )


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
    stored = stored_plan(folder)
    design = stored.design
    _refuse_other_numbers(given)
    pool = pools.pool_of(given, design.plan, design.model)
    pools.check_same(design.pool, pool.hashes)
    return Audit(design, pool, stored.source, _stored_draw(folder, stored.digest), folder.resolve())


def stored_plan(folder: Path) -> StoredPlan:
    stored: StoredPlan = _read(folder / PLAN, StoredPlan)
    if stored.digest != stored.design.digest:
        raise ValueError(f"{folder / PLAN} has been changed: it does not match its own digest.")
    return stored


def _stored_draw(folder: Path, digest: str) -> Draw | None:
    if not (folder / DRAW).exists():
        return None
    draw: Draw = _read(folder / DRAW, Draw)
    if draw.digest != digest:
        raise ValueError(f"{folder / DRAW} is the draw of another plan.")
    return draw


def _read(path: Path, kind: type) -> Any:
    try:
        return msgspec.convert(files.read_json(path, newest=FORMAT_VERSION), kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{path} is malformed: {error}.") from None
