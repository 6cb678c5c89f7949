"""What an audit fixes before any label is bought, and the two files that hold it."""

import re
from pathlib import Path
from typing import Any

import msgspec

from keras_gibbs_core import files
from keras_gibbs_core.certificates.record import Model
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.provenance.audit.pool import PoolHashes
from keras_gibbs_core.records import Size, Strict, json_hash
from keras_gibbs_core.samples.files import Source

FORMAT_VERSION = 1
PLAN = "audit.json"
DRAW = "draw.json"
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


def stored_plan(folder: Path) -> StoredPlan:
    stored: StoredPlan = _read(folder / PLAN, StoredPlan)
    if stored.digest != stored.design.digest:
        raise ValueError(f"{folder / PLAN} has been changed: it does not match its own digest.")
    return stored


def stored_draw(folder: Path, digest: str) -> Draw | None:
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
