"""How a premise is refused, and how the claim says that it was overruled."""

import dataclasses

from keras_gibbs_core.errors import PremiseError, SeenDataError
from keras_gibbs_core.samples.groups import Groups

# What the issuer declares by overruling each.
PREMISES = {
    "independent": "the rows are independent",
    "unseen": "the model never met the rows",
    "labelled_at_random": "the rows that got labels are a random sample",
}
GROUP_THEM = (
    "Name what ties them with `groups=` (--group), and keep each group out of the training rows too"
)
AUDIT_THEM = (
    "For a guarantee about a fixed pool of rows, which needs no such premise, use `plan_audit` "
    "(keras-gibbs audit)"
)


@dataclasses.dataclass(frozen=True)
class Dependence:
    """Rows that belong together, how that shows, and what a user can do about it."""

    groups: Groups
    evidence: str
    remedy: str


def refusal(premise: str, evidence: str, remedy: str) -> PremiseError:
    kind = SeenDataError if premise == "unseen" else PremiseError
    audit = "" if premise == "labelled_at_random" else f" {AUDIT_THEM}."
    return kind(
        f"{evidence} A guarantee would be void. {remedy}.{audit} If you know that {PREMISES[premise]}, "
        f"pass assume=[{premise!r}] (--assume {premise}), which the certificate then says."
    )
