"""All that the commands print, and their exit statuses. Text from a file stays text."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from keras_gibbs_core import Certificate
    from keras_gibbs_core.certificates.expectations import Verdict

FAILED, REFUSED, NOT_SHOWN = 1, 2, 4


def escaped(text: object) -> str:
    from keras_gibbs_core.printing import printable

    return printable(str(text))


def note(line: str) -> None:
    click.echo(escaped(line), err=True)


def show(
    result: Mapping[str, Any], lines: Sequence[str], as_json: bool, verdict: "Verdict | None" = None
) -> None:
    """Print a result as JSON or as lines. Then exit with 4 if an expectation was not shown."""
    if verdict is not None:
        result = {**result, "expectations": {"met": verdict.is_met, "reasons": verdict.reasons}}
        lines = [*lines, *repr(verdict).split("\n")]
    click.echo(json.dumps(result, indent=1) if as_json else "\n".join(map(escaped, lines)))
    if verdict is not None and not verdict:
        raise SystemExit(NOT_SHOWN)


def show_certificate(certificate: "Certificate", expect: Sequence[str], as_json: bool) -> None:
    from keras_gibbs_core.commands.gate import judge
    from keras_gibbs_core.commands.summary import summary

    show(summary(certificate), repr(certificate).split("\n"), as_json, judge(certificate, expect))


@contextlib.contextmanager
def exit_if_unverified(as_json: bool) -> Iterator[None]:
    from keras_gibbs_core import VerificationError

    try:
        yield
    except VerificationError as error:
        show({"verified": False, "reason": str(error)}, [f"Verification failed. {error}"], as_json)
        raise SystemExit(FAILED) from None
