"""A certificate's statements as tables and figures, with the weakest first."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from keras_gibbs.plotting import review
from keras_gibbs.report.blocks import Block, Chart, Paragraph, Section, Table, note, titled
from keras_gibbs_core.certificates import wording
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.claims.plan import CLASS_ERROR
from keras_gibbs_core.claims.risks.kinds import Risk, other_side
from keras_gibbs_core.claims.statements import Statement

_UNITS = {"percent": "percent", "points": "points above the old model", "number": ""}
_LEGEND = "Each bar is a guarantee, and each dot is what was observed (indicator)."


@dataclasses.dataclass(frozen=True)
class _Line:
    """A rate in one scope. `usual` is on the side that users want, and `other` on the opposite."""

    name: str
    risk: Risk
    usual: Statement
    other: Statement | None

    @property
    def weakness(self) -> float:
        return self.usual.bound if self.usual.side == "at most" else 1 - self.usual.bound


def overall(record: Record, unchecked: Collection[str]) -> Section:
    """The guarantees on all rows: the percentages from the weakest, then the rest as requested."""
    lines = [line for line in _lines(record) if line.usual.subgroup is None]
    shares = _weakest_first([line for line in lines if line.risk.unit == "percent"])
    rest = [line for line in lines if line.risk.unit != "percent"]
    panels = [shares, *([line] for line in rest)]
    sentences = [
        wording.sentence(record, line.usual)
        for line in shares + rest
        if line.usual is not record.headline
    ]
    blocks = [
        note(
            "All guarantees of this report hold together, with the confidence and on the conditions "
            "above. An indicator promises nothing. Percentages come first, from the weakest."
        ),
        _table(record, "Rate", shares + rest),
        *_not_recounted([line.usual.rate for line in lines], unchecked),
        _chart(panels, _LEGEND),
        *titled("In words", sentences),
    ]
    return Section("Guarantees", blocks)


def by_scope(
    record: Record, unchecked: Collection[str], confused: Mapping[str, str]
) -> list[Section]:
    """A section for each rate that is bounded by class or subgroup.

    `confused` holds the wrong answer that each class gets most often.
    """
    everything = _lines(record)
    whole = {line.usual.rate: line.usual for line in everything if line.usual.subgroup is None}
    by_rate: dict[str, list[_Line]] = {}
    for line in everything:
        if line.usual.subgroup is not None:
            by_rate.setdefault(line.usual.rate, []).append(line)
    sections = []
    for rate, found in by_rate.items():
        lines = _weakest_first(found)
        scope, overall_rate = ("class", "error") if rate == CLASS_ERROR else ("subgroup", rate)
        name = wording.rate_name(record, overall_rate)
        table = _table(record, scope.capitalize(), lines)
        if rate == CLASS_ERROR and confused:
            rows = [[*row, confused.get(row[0], "–")] for row in table.rows]
            table = Table([*table.header, "Most often taken for"], rows, table.numeric)
        blocks = [
            *_provably_weak(lines, whole[overall_rate], name),
            _chart([lines], f"The {name} in each {scope}, weakest first. {_LEGEND}"),
            table,
            *_not_recounted([rate], unchecked),
        ]
        sections.append(Section(f"Guarantees on the {name} by {scope}", blocks))
    return sections


def _lines(record: Record) -> list[_Line]:
    stated = {(each.rate, each.subgroup, each.side): each for each in record.statements}
    lines = []
    for each in record.statements:
        risk = wording.risk_of(record, each)
        if each.side == risk.side:
            name = wording.rate_name(record, each.rate) if each.subgroup is None else each.subgroup
            other = stated.get((each.rate, each.subgroup, other_side(each.side)))
            lines.append(_Line(name, risk, each, other))
    return lines


def _weakest_first(lines: Sequence[_Line]) -> list[_Line]:
    return sorted(lines, key=lambda line: -line.weakness)


def _table(record: Record, heading: str, lines: Sequence[_Line]) -> Table:
    rows = [[line.name, _promise(record, line), _observed(record, line)] for line in lines]
    return Table([heading, "Guarantee", "Observed (indicator)"], rows, numeric=(1, 2))


def _promise(record: Record, line: _Line) -> str:
    sides = sorted(filter(None, (line.usual, line.other)), key=lambda each: each.side)
    figures = [wording.figure(record, each) for each in sides]
    if "old" in line.risk.needs:
        return f"{' and '.join(figures)} the old model's"
    if line.other is None:
        return figures[0]
    spell = wording.number if line.risk.unit == "number" else wording.percent
    return " to ".join(spell(each.bound, each.side) for each in sides)


def _observed(record: Record, line: _Line) -> str:
    each = line.usual
    if each.observed is None:
        return "no rows"
    basis = record.provenance.basis_of_estimate(each)
    rows = f"(an estimate from {basis})" if basis else f"({each.trials:,} rows)"
    if line.risk.unit == "points":
        return f"{100 * each.observed:+.2f} points {rows}"
    if line.risk.unit == "number":
        return f"{float(f'{each.observed:.4g}'):,.12g} {rows}"
    if not basis and each.events is not None and each.observed == each.events / each.trials:
        rows = f"({each.events:,} of {each.trials:,})"
    return f"{each.observed:.2%} {rows}"


def _not_recounted(rates: Sequence[str], unchecked: Collection[str]) -> list[Block]:
    left = [rate.replace("_", " ") for rate in rates if rate in unchecked]
    text = f"Some or all guarantees on these rates are the issuer's word: {', '.join(left)}."
    return [Paragraph(text, "Not recounted:", "caution")] if left else []


def _provably_weak(lines: Sequence[_Line], whole: Statement, name: str) -> list[Block]:
    """Name the scopes whose best possible rate is worse than the worst possible overall rate."""
    sign = 1 if whole.side == "at most" else -1
    weak = [
        line.name for line in lines if line.other and sign * (line.other.bound - whole.bound) > 0
    ]
    text = f"These have a worse {name} than the model has overall: {', '.join(map(repr, weak))}."
    return [Paragraph(text, "Provably weak (guarantee):")] if weak else []


def _chart(panels: Sequence[Sequence[_Line]], caption: str) -> Chart:
    drawn = [(_frame(lines), _UNITS[lines[0].risk.unit]) for lines in panels]
    return Chart(functools.partial(review.bounds_beside_observed, drawn), caption)


def _frame(lines: Sequence[_Line]) -> pd.DataFrame:
    rows = [
        {"observed": line.usual.observed}
        | {each.side: each.bound for each in (line.usual, line.other) if each}
        for line in lines
    ]
    names = [line.name for line in lines]
    frame = pd.DataFrame(rows, names, ["observed", "at least", "at most"], dtype=float)
    return frame if lines[0].risk.unit == "number" else 100 * frame
