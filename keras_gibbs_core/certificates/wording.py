"""A certificate in words. Bounds and confidence are rounded against the model."""

import decimal
import functools

from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.plan import CLASS_ERROR, Plan
from keras_gibbs_core.claims.risks.kinds import Risk, Side
from keras_gibbs_core.claims.risks.rates import RATES
from keras_gibbs_core.claims.statements import Statement
from keras_gibbs_core.predictors.rules import Abstain, Largest
from keras_gibbs_core.printing import bullets, printable
from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.premises.refusal import PREMISES

OTHERS = "Guarantees that hold together with it (what was observed is an indicator):"
# Printing a certificate lists at most this many beside the claim, so that it fits a screen.
_MOST_PRINTED = 12
# Of more than that, it lists those on all rows and this many of the rest.
_WEAKEST = 6
_NAMES = {"f1": "F1", "auc": "AUC", "macro_f1": "macro-F1"}
_PARTS = {"train": "the training split of the data", "test": "the test split of the data"}


def _rounded(value: float, side: Side, scale: int, digits: int) -> decimal.Decimal:
    rounding = decimal.ROUND_CEILING if side == "at most" else decimal.ROUND_FLOOR
    with decimal.localcontext(prec=400):
        exact = decimal.Decimal(repr(value)) * scale
        return exact.quantize(decimal.Decimal(1).scaleb(-digits), rounding) + 0


def percent(rate: float, side: Side = "at most") -> str:
    return f"{_rounded(rate, side, 100, 2)}%"


def number(value: float, side: Side) -> str:
    """Four significant digits, and all that come before the point."""
    digits = max(0, 3 - decimal.Decimal(repr(value)).adjusted()) if value else 0
    return f"{_rounded(value, side, 1, digits):,f}"


@functools.lru_cache(maxsize=1)
def _risks(plan: Plan) -> dict[str, Risk]:
    return plan.risks()


def risk_of(record: Record, statement: Statement) -> Risk:
    return _risks(record.plan).get(statement.rate, RATES["error"])


def rate_name(record: Record, rate: str) -> str:
    """A loss of the user's own keeps its spelling."""
    if any(each.name == rate for each in record.plan.losses):
        return rate
    return _NAMES.get(rate, rate.replace("top_", "top-").replace("_", " "))


def part(record: Record) -> str | None:
    """Which split of a file the rows are, if it was split."""
    source = record.rows.source
    return _PARTS.get(source.part) if source else None


def figure(record: Record, statement: Statement) -> str:
    """A statement's side and bound, in its own unit."""
    risk, side = risk_of(record, statement), statement.side
    if "old" not in risk.needs:
        spell = number if risk.unit == "number" else percent
        return f"{side} {spell(statement.bound, side)}"
    if risk.unit == "number":
        size = number(statement.bound, side)
    else:
        size = f"{_rounded(statement.bound, side, 100, 2)} points"
    if not size.startswith("-"):
        return f"{side} {size} above"
    return f"{'at least' if side == 'at most' else 'at most'} {size[1:]} below"


def _class_name(name: str | None) -> str:
    return f"class {name}" if name and name.lstrip("-").isdigit() else repr(name)


def _model(record: Record) -> str:
    plan = record.plan
    subject = (
        "the model that made these predictions" if record.model.is_recorded else "this exact model"
    )
    if record.model.has_modes:
        subject += " in evaluation mode and without gradients"
    rule = plan.rule.phrase(_class_name(plan.positive))
    if isinstance(plan.rule, Largest) and record.model.has_one_score and plan.classes:
        rule = _one_score_rule(plan.classes[-1], record.model.from_logits)
    return f"{subject}, {rule}," if rule else subject


def _one_score_rule(name: str, from_logits: bool | None) -> str:
    cut = "its logit is above 0" if from_logits else "its score is above one half"
    return f"answering {_class_name(name)} where {cut}"


def _predicate(record: Record, statement: Statement) -> str:
    """What the model does, to follow its name."""
    risk = risk_of(record, statement)
    is_explained = statement.subgroup is not None or statement.side != risk.side
    phrase = (risk.phrase.partition(":")[0] if is_explained else risk.phrase).format(
        bound=figure(record, statement),
        examples=record.provenance.examples(record.rows.groups is not None),
        positive=_class_name(record.plan.positive),
    )
    if statement.rate == "cost" and not is_explained:
        return f"{phrase}, where {_highest_cost(record.plan)}"
    abstains = isinstance(record.plan.rule, Abstain)
    if statement.rate == "error" and abstains:
        return phrase.replace("errs", "errs or abstains", 1)
    if statement.rate == "error_difference" and record.old:
        abstains = abstains or record.old.abstains
        return f"{phrase}, counting each abstention as an error" if abstains else phrase
    return phrase


def _highest_cost(plan: Plan) -> str:
    """It shows which way round the table was read."""
    rows = zip(plan.classes, plan.costs or (), strict=True)
    cost, label, answer = max(
        (cost, label, answer)
        for label, row in rows
        for answer, cost in zip(plan.classes, row, strict=True)
    )
    return f"the highest is {cost:g}, for answering {answer!r} when the label is {label!r}"


def claim(record: Record) -> str:
    """The main statement, with every condition on the rows."""
    confidence = f"{(100 - decimal.Decimal(repr(record.plan.delta)) * 100).normalize():f}%"
    clauses = [
        f"With {confidence} confidence, {_model(record)} {_predicate(record, record.headline)}"
    ]
    if groups := record.rows.groups:
        named = f" (by {groups.by})" if groups.by else ""
        clauses.append(f"where each new group{named} counts equally, whatever its size")
    if record.indicators.majority_error == 0:
        only = record.indicators.only_class
        name = "" if only is None else f"{_class_name(record.plan.classes[only])}, "
        clauses.append(f"among those of {name}the one class that every counted row has")
    elif absent := record.indicators.absent_classes:
        clauses.append(
            f"where the classes are mixed as in the source of the counted rows, which lack {absent:,} "
            f"of the {len(record.plan.classes):,}"
        )
    if left_out := record.rows.unlabelled:
        words = ", ".join(repr(word) if word else "blank" for word in left_out.words)
        clauses.append(
            f"among those that have a label ({left_out.rows:,} of the file's {left_out.of:,} rows "
            f"were left out, as their label was {words})"
        )
    if record.rows.merged:
        sets = [" and ".join(map(repr, spellings)) for spellings in record.rows.merged]
        more = f", and so for {len(sets) - 3:,} more" if len(sets) > 3 else ""
        clauses.append(f"counting as one class the labels {'; '.join(sets[:3])}{more}")
    clauses.append(record.provenance.proviso(record.plan))
    if groups and not record.provenance.TRAINS:
        clauses.append("nor on any other row of their groups")
    if record.assumed:
        premises = " and ".join(PREMISES[name] for name in record.assumed)
        clauses.append(f"and only if {premises}, which the issuer assumed without a check")
    return f"{', '.join(clauses)}."


def counts(record: Record, statement: Statement) -> str:
    """What was observed, which is an indicator."""
    if statement.observed is None:
        return "no row was counted"
    unit = risk_of(record, statement).unit
    value = f"{statement.observed:,.4g}" if unit == "number" else f"{statement.observed:.2%}"
    if unit == "points":
        value = f"{100 * statement.observed:+.2f} points"
    if basis := record.provenance.basis_of_estimate(statement):
        return f"observed: an estimate of {value}, from {basis}"
    if unit == "points":
        return f"observed: {value} on {statement.trials:,} rows"
    if statement.events is not None and statement.observed == statement.events / statement.trials:
        return f"observed: {statement.events:,} of {statement.trials:,}"
    rows = "rows" if statement.events is None else "rows that bear on it"
    return f"observed: {value} on {statement.trials:,} {rows}"


def sentence(record: Record, statement: Statement) -> str:
    bound = figure(record, statement)
    if statement.rate == CLASS_ERROR:
        abstains = " or not at all" if isinstance(record.plan.rule, Abstain) else ""
        wrong = f"{bound} of its examples are answered wrongly{abstains}"
        return f"class {statement.subgroup!r}: {wrong} ({counts(record, statement)})"
    if aside := record.provenance.aside(statement, bound, record.error):
        return aside
    subject = "It" if statement.subgroup is None else f"In the subgroup {statement.subgroup!r}, it"
    return f"{subject} {_predicate(record, statement)} ({counts(record, statement)})."


def others(record: Record) -> list[Statement]:
    """The statements beside the claim: those on all rows, and then each rate's weakest first."""
    rest = [each for each in record.statements if each is not record.headline]
    kinds = {kind: at for at, kind in enumerate(dict.fromkeys((s.rate, s.side) for s in rest))}

    def place(each: Statement) -> tuple[bool, int, float]:
        is_bad_if_high = risk_of(record, each).side == "at most"
        weakness = -each.bound if is_bad_if_high else each.bound
        return each.subgroup is not None, kinds[each.rate, each.side], weakness

    return sorted(rest, key=place)


def _printed(record: Record) -> list[str]:
    rest = others(record)
    shown = [each for each in rest if each.subgroup is None]
    by_kind: dict[tuple[str, str], list[Statement]] = {}
    for each in rest[len(shown) :]:
        by_kind.setdefault((each.rate, each.side), []).append(each)
    room = len(rest) if len(rest) <= _MOST_PRINTED else max(1, _WEAKEST // max(1, len(by_kind)))
    shown += [each for kind in by_kind.values() for each in kind[:room]]
    lines = [sentence(record, each) for each in shown]
    if hidden := len(rest) - len(shown):
        lines.append(f"Those are the weakest. `statements` and the report have {hidden:,} more.")
    return lines


def assumptions(record: Record) -> list[str]:
    """What no computation can check: the issuer's declarations."""
    unit = "groups" if record.rows.groups else "examples"
    return record.provenance.declarations(record.plan, unit)


def terms(record: Record) -> dict[str, float]:
    """Parts that add up to the bound on the error, or the observed value of a required rate."""
    headline = record.headline
    name = headline.rate.replace("_", " ")
    observed = f"observed {name}, {headline.events or 0:,} of {headline.trials:,} (indicator)"
    if basis := record.provenance.basis_of_estimate(headline):
        observed = f"estimated {name}, from {basis} (indicator)"
    allowances = record.provenance.allowances(headline) if headline is record.error else {}
    return {observed: headline.observed or 0.0, **allowances}


def notes(record: Record) -> list[str]:
    """Indicators that put the guarantee in proportion, and the method's own notes."""
    indicators = record.indicators
    lines = [baseline(record)] if baseline(record) else []
    if indicators.not_finite:
        lines.append(
            f"{indicators.not_finite:,} row(s) got NaN or infinite scores, and count as errors."
        )
    if indicators.row_error is not None:
        above = (
            ", which is above the guarantee" if indicators.row_error > record.error.bound else ""
        )
        lines.append(
            f"With every row counted, so that large groups weigh more, the error is "
            f"{indicators.row_error:.2%} (indicator){above}."
        )
    if record.rows.groups and record.rows.groups.only_new:
        lines.append("Only groups that the model has surely never met were counted.")
    names = record.plan.classes
    if 0 < len(names) <= _MOST_PRINTED and names != tuple(map(str, range(len(names)))):
        lines.append(f"The classes are, in the model's order: {', '.join(map(repr, names))}.")
    if record.model.pixels:
        lines.append(pixels.NOTES[record.model.pixels])
    return [*lines, *old_model_notes(record), *record.provenance.notes()]


def old_model_notes(record: Record) -> list[str]:
    old, error = record.old, record.indicators.old_error
    if old is None or error is None:
        return []
    abstains = old.abstains
    note = f"The old model {'errs or abstains' if abstains else 'errs'} on {error:.2%} of the counted rows"
    rule = old.rule.phrase(_class_name(old.positive))
    if not rule and old.model.has_one_score and old.classes:
        scored = old.positive if old.model.is_recorded and old.positive else old.classes[-1]
        rule = _one_score_rule(scored, old.model.from_logits)
    note += f" (indicator), {rule}." if rule else " (indicator)."
    if error <= (record.indicators.majority_error or 0.0) or abstains:
        return [note]
    return [f"{note} That is worse than always answering the majority class."]


def baseline(record: Record) -> str:
    """How the model compares with always answering the majority class, if the claim is on the error."""
    if record.headline is not record.error or not record.indicators.majority_error:
        return ""
    if record.provenance.SAMPLES_BY_CLASS:
        return ""
    majority = record.indicators.majority_error
    text = f"Always answering the majority class errs on {majority:.2%} of these rows (indicator)."
    if any("positive" in risk.needs for risk in _risks(record.plan).values()):
        return text
    if (record.error.observed or 0.0) >= majority - 1e-12:
        return f"{text} The model's error is no better than that."
    if record.error.bound >= majority:
        return f"{text} The guarantee is no better than that."
    return text


def text(record: Record) -> str:
    lines = [
        f"Guarantee: {claim(record)}",
        f"Method: {record.provenance.TITLE}.",
        *(f"  {value:8.2%}  {name}" for name, value in terms(record).items()),
        *bullets(OTHERS, _printed(record)),
        *notes(record),
        *bullets("Assumptions:", assumptions(record)),
    ]
    return "\n".join(line if line.startswith("  - ") else printable(line) for line in lines)
