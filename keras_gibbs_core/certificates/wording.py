"""A certificate in words. Bounds and confidence are rounded against the model."""

import decimal
import textwrap
from collections.abc import Sequence

import msgspec

from keras_gibbs_core.certificates.record import Record, Side, Statement
from keras_gibbs_core.claims.risks.rates import RATES
from keras_gibbs_core.samples import pixels

OTHERS = "Guarantees that hold together with it (what was observed is an indicator):"
_WIDTH = 100
_OTHER_PREDICTORS = {
    "stochastic_error": "the stochastic network, a different predictor",
    "prior_error": "the prior's own network, on held-out data",
}


def percent(rate: float, side: Side = "at most") -> str:
    rounding = decimal.ROUND_CEILING if side == "at most" else decimal.ROUND_FLOOR
    return f"{(decimal.Decimal(repr(rate)) * 100).quantize(decimal.Decimal('0.01'), rounding)}%"


def _positive(record: Record) -> str:
    position = record.decision().positive
    if position is None:
        return ""
    name = record.class_names[position] if record.class_names else str(position)
    return f"class {name}" if name.lstrip("-").isdigit() else repr(name)


def _model(record: Record) -> str:
    decision = record.decision()
    if decision.threshold is not None:
        return f"this exact model, answering {_positive(record)} above probability {decision.threshold},"
    if decision.min_confidence is not None:
        return f"this exact model, abstaining below a confidence of {decision.min_confidence},"
    return f"this exact model, {record.rule()}," if record.rule() else "this exact model"


def _difference(bound: float, examples: str, rule: str) -> str:
    """With a `rule` of its own, a lower error need not make the better model."""
    points = percent(bound).rstrip("%")
    size = points.lstrip("-")
    is_lower = bound < 0 and float(points) < 0
    if is_lower and not rule:
        return (
            f"is better than the old model: its error on {examples} is at least {size} points lower"
        )
    gap = f"at least {size} points below" if is_lower else f"at most {size} points above"
    ending = f", {rule}" if rule else ""
    return f"has an error on {examples} {gap} the old model's{ending}"


def _predicate(record: Record, statement: Statement) -> str:
    """What the model does, to follow its name."""
    examples = "examples from new groups" if record.grouped else "new examples"
    if statement.rate == "error_difference":
        return _difference(statement.bound, examples, record.comparison_rule())
    bound = f"{statement.side} {percent(statement.bound, statement.side)}"
    rate = RATES.get(statement.rate, RATES["error"])
    phrase = rate.phrase.format(bound=bound, examples=examples, positive=_positive(record))
    if statement.subgroup is not None:  # the statement for all rows has explained the rate
        phrase = rate.phrase.partition(":")[0].format(bound=bound, examples=examples)
    if statement.rate == "error" and record.decision().min_confidence is not None:
        return phrase.replace("errs", "errs or abstains", 1)
    return phrase


def claim(record: Record) -> str:
    """The main statement, with every condition on the rows."""
    confidence = f"{(100 - decimal.Decimal(repr(record.delta)) * 100).normalize():f}%"
    clauses = [
        f"With {confidence} confidence, {_model(record)} {_predicate(record, record.headline())}"
    ]
    if record.grouped:
        clauses.append("where each new group counts equally, whatever its size")
    if left_out := record.unlabelled:
        words = ", ".join(repr(word) if word else "blank" for word in left_out.words)
        clauses.append(
            f"among those that have a label ({left_out.rows:,} of the file's {left_out.of:,} rows "
            f"were left out, as their label was {words})"
        )
    if record.merged_labels:
        sets = [" and ".join(map(repr, spellings)) for spellings in record.merged_labels]
        more = f", and so for {len(sets) - 3:,} more" if len(sets) > 3 else ""
        clauses.append(f"counting as one class the labels {'; '.join(sets[:3])}{more}")
    return f"{', '.join([*clauses, *record.conditions()])}."


def counts(statement: Statement) -> str:
    """What was observed, which is an indicator."""
    if not statement.trials:
        return "no row was counted"
    if statement.rate == "error_difference":
        kind = "more" if statement.events > 0 else "fewer"
        return f"observed: {abs(statement.events):,} {kind} errors in {statement.trials:,} rows"
    return f"observed: {statement.events:,} of {statement.trials:,}"


def sentence(record: Record, statement: Statement) -> str:
    bound = f"{statement.side} {percent(statement.bound, statement.side)}"
    if statement.rate == "class_error":
        wrong = f"{bound} of its examples are answered wrongly"
        return f"class {statement.subgroup!r}: {wrong} ({counts(statement)})"
    if statement.rate in _OTHER_PREDICTORS:
        is_tighter = statement.rate == "prior_error" and statement.bound < record.error_bound
        ending = ", which is tighter" if is_tighter else ""
        return f"{_OTHER_PREDICTORS[statement.rate]}: errs on {bound}{ending}"
    subject = "It" if statement.subgroup is None else f"In the subgroup {statement.subgroup!r}, it"
    return f"{subject} {_predicate(record, statement)} ({counts(statement)})."


def other_guarantees(record: Record) -> list[str]:
    headline = record.headline()
    return [sentence(record, each) for each in record.statements if each is not headline]


def assumptions(record: Record) -> list[str]:
    """What no computation can check: the issuer's declarations."""
    unit = "groups" if record.grouped else "examples"
    tried = "No other model or setting was"
    if record.compared > 1:
        tried = f"At most {record.compared:,} models or settings, listed beforehand, were"
    lines = [
        f"The {unit} are independent draws from the distribution on which the model will be used.",
        "No row was augmented, deduplicated, rebalanced, or filtered by its label.",
        record.assumption(),
        f"{tried} compared on these rows, and δ was fixed beforehand.",
        "The model is used as it is: not fine-tuned, pruned, quantized or given another threshold.",
    ]
    rates = {each.rate for each in record.statements}
    if mixed := [name for name, rate in RATES.items() if rate.depends_on_mix and name in rates]:
        names = " and ".join(name.replace("_", " ") for name in mixed)
        lines.append(
            f"The share of positives stays as it is. If it changes, the guarantee on {names} is void."
        )
    return lines


def terms(record: Record) -> dict[str, float]:
    """Parts that add up to the bound on the error, or the observed value of a required rate."""
    headline = record.headline()
    if headline.rate != "error":
        name = headline.rate.replace("_", " ")
        counted = f"{headline.events:,} of {headline.trials:,}"
        return {f"observed {name}, {counted} (indicator)": headline.observed or 0.0}
    observed = f"observed error, {record.errors:,} of {record.n:,} (indicator)"
    return {observed: record.errors / record.n, **record.allowances()}


def notes(record: Record) -> list[str]:
    """Indicators that put the guarantee in proportion, and the method's own notes."""
    lines = [baseline(record)] if baseline(record) else []
    if record.row_error is not None:
        above = ", which is above the guarantee" if record.row_error > record.error_bound else ""
        lines.append(
            f"With every row counted, so that large groups weigh more, the error is "
            f"{record.row_error:.2%} (indicator){above}."
        )
    names = record.class_names or ()
    if 0 < len(names) <= 12 and names != tuple(map(str, range(len(names)))):
        lines.append(f"The classes are, in the model's order: {', '.join(map(repr, names))}.")
    if record.pixels:
        lines.append(pixels.NOTES[record.pixels])
    return lines + record.notes()


def baseline(record: Record) -> str:
    """The majority class is the yardstick for the plain error alone."""
    if record.decision().has_cutoff and record.headline().rate != "error":
        return ""
    majority = record.majority_error
    text = f"Always answering the majority class errs on {majority:.2%} of these rows (indicator)."
    if any(RATES[each.rate].needs_positive for each in record.statements if each.rate in RATES):
        return text
    if record.errors / record.n >= majority - 1e-12:
        return f"{text} The model's error is no better than that."
    if record.error_bound >= majority:
        return f"{text} The guarantee is no better than that."
    return text


def choices(record: Record) -> list[str]:
    """Each of the issuer's choices by name and value. Nothing is shortened, so nothing can hide."""
    return [
        f"{name} = {msgspec.json.format(msgspec.json.encode(value), indent=0).decode()}"
        for name, value in record.choices().items()
        if value is not None and value != ()
    ]


def listed(title: str, items: Sequence[str]) -> list[str]:
    wrapped = [
        textwrap.fill(
            item,
            _WIDTH,
            initial_indent="  - ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for item in items
    ]
    return [title, *wrapped] if items else []


def text(record: Record) -> str:
    return "\n".join(
        [
            f"Guarantee: {claim(record)}",
            f"Method: {record.TITLE}.",
            *(f"  {value:8.2%}  {name}" for name, value in terms(record).items()),
            *listed(OTHERS, other_guarantees(record)),
            *notes(record),
            *listed("Assumptions:", assumptions(record)),
        ]
    )
