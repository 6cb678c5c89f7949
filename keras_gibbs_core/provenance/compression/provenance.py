"""The fields of a guarantee by compression, and their check: the training is run again."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from keras_gibbs_core import bounds, records
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.claims.risks.kinds import Risk
from keras_gibbs_core.claims.statements import Statement, error_statement
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.provenance import network as networks
from keras_gibbs_core.provenance.base import Count
from keras_gibbs_core.provenance.compression import counting, exemplars, settings
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.learner import Model
from keras_gibbs_core.provenance.compression.picking import Picker
from keras_gibbs_core.provenance.evidence import Evidence, Findings, same
from keras_gibbs_core.provenance.network import Network
from keras_gibbs_core.provenance.trained import ErrorOnly, Training, check_guard
from keras_gibbs_core.records import Size

_LOST_WORDS = (
    " This also happens if one of you read a category such as 'None' or 'NA' as missing, as pandas "
    "does by default, and the other did not. Read the table as the issuer did."
)


class Compression(ErrorOnly, frozen=True, kw_only=True, tag="compression"):
    """A model that rests on a few picked rows, whose row numbers are the array `picked`.

    Attributes:
        setting, rounds: the entry of the fixed list that was used.
        list_length: the number of entries in that list. It divides δ.
        picks: the number of picked rows.
        k: the picked rows, plus the other counted rows that the model gets wrong.
        input_shape: the shape of one example; for a table, its number of columns.
        front: the layers before the last scaling and the two dense layers.
    """

    TITLE: ClassVar[str] = "compression, a Gibbs distribution over picked examples"

    setting: str
    rounds: records.Count
    list_length: Size
    picks: Size
    k: Size
    input_shape: networks.InputShape
    front: networks.Front

    def proviso(self, plan: Plan) -> str:
        inputs = networks.chosen_inputs(self.front, self.input_shape)
        return f"provided that {inputs} were chosen without these rows"

    def assumptions(self, plan: Plan) -> list[str]:
        return [
            "The columns, their kinds, the features and the preprocessing were chosen without these "
            "rows, and no encoder or network that made the inputs ever saw them."
        ]

    def statements(
        self, plan: Plan, outcomes: Outcomes, risks: Mapping[str, Risk]
    ) -> tuple[Statement, ...]:
        share = plan.delta / plan.compared / self.list_length
        bound = bounds.compression(self.k, len(outcomes), delta=share)
        return (error_statement("error", bound, int(outcomes.wrong.sum()), len(outcomes), share),)

    def array_names(self) -> set[str]:
        return super().array_names() | {"picked", *exemplars.ARRAYS}

    def network(self, plan: Plan, arrays: Mapping[str, np.ndarray]) -> Network:
        return exemplars.from_stored(
            self.front, self.input_shape, self.picks, len(plan.classes), arrays
        )

    def choices(self) -> dict[str, Any]:
        return {"input_shape": self.input_shape, **networks.front_choices(self.front)}

    def allowances(self, error: Statement) -> dict[str, float]:
        right = self.k - (error.events or 0)
        picks = f"the {right:,} picked rows that it gets right, which count as errors"
        return {
            picks: right / error.trials,
            "allowance for chance in the sample": error.bound - self.k / error.trials,
        }

    def notes(self) -> list[str]:
        return [
            f"The model contains {self.picks:,} of the training rows, which can be read from its "
            "weights. Share it, and this certificate, only with those who may see them."
        ]

    def recount(self, evidence: Evidence, findings: Findings) -> Count:
        stored = self.network(evidence.plan, evidence.arrays)
        kinds: Sequence[str] = next(
            (each.kinds for each in stored.front if isinstance(each, ImageTransform)), ()
        )
        sample = evidence.sample
        if stored.encoder:
            same("classes", evidence.plan.classes, stored.encoder.class_names)
        x = sample.x if stored.encoder else stored.inputs(sample.x)
        rows = Rows.of(
            x, stored.encoder, kinds, evidence.labels, len(evidence.plan.classes), sample
        )
        known = settings.settings_for(rows.kind)
        if self.setting not in known or self.rounds not in settings.stopping_rounds(len(rows)):
            raise VerificationError(
                f"The `setting` {self.setting!r} with {self.rounds} `rounds` is not in the list that "
                "is paid for."
            )
        model = Picker(rows, known[self.setting]).run_to(self.rounds)
        found = training_of(rows, model, self.setting, self.input_shape, len(sample))
        if not np.array_equal(evidence.arrays["picked"], found.arrays["picked"]):
            cause = _LOST_WORDS if stored.encoder else ""
            raise VerificationError(
                f"The picks differ: training again picks other rows than `picked`.{cause}"
            )
        same("provenance", self, found.provenance)
        exemplars.check_same(evidence.arrays, found.arrays)
        check_guard(evidence, stored, findings)
        findings.depth.append("the training was repeated")
        findings.checked.append(
            f"Training again with the setting {self.setting!r} for {self.rounds} rounds picks the "
            f"same {self.picks:,} rows and gives the same weights. Every setting and stopping round "
            "of the fixed list is paid for."
        )
        return found.count


def training_of(
    rows: Rows, model: Model, setting: str, input_shape: tuple[int, ...], size: int
) -> Training:
    """From a fitted model to its fields and arrays. The issuer and `verify` both come through here."""
    wrong = counting.wrong_rows(rows, [model], np.arange(len(rows)))[0]
    front, arrays = exemplars.fitted(rows, model)
    picked = rows.numbers[model.picks].astype(np.int64)
    provenance = Compression(
        setting=setting,
        rounds=model.rounds,
        list_length=settings.list_length(rows.kind, len(rows)),
        picks=len(picked),
        k=len(picked) + counting.unpicked(wrong, model),
        input_shape=input_shape,
        front=networks.stored_front(front),
    )
    count = Count(rows.numbers, np.delete(np.arange(size), picked), np.where(wrong, 0, np.inf))
    return Training(provenance, arrays | {"picked": picked}, count)
