"""Which studies get a verdict, and on what."""

import pandas as pd

from keras_gibbs.studies.catalogue import paper_claims, replay, selection, slide_claims
from keras_gibbs.studies.engine.tables import StudyTables

VERDICTS = ("reproduced", "contradicted", "inconclusive")
NOT_RUN, NO_VERDICT = "not finished", "no verdict"
_CLAIMS = paper_claims.CLAIMS | replay.CLAIMS | slide_claims.CLAIMS


def judge(tables: StudyTables) -> pd.DataFrame:
    """A row a claim. Only the unaltered study, complete, gets a verdict."""
    study, done, total = tables.study, len(tables.finished), len(tables.runs)
    if not selection.is_unaltered(study):
        rows = [("", NO_VERDICT, "These are not the fixed settings of a shipped study.")]
    elif done < total:
        rows = [("", NOT_RUN, f"{done} of {total} runs are finished.")]
    elif study.name not in _CLAIMS:
        rows = [("", NO_VERDICT, "This study tests no claim.")]
    else:
        claims = _CLAIMS[study.name](tables)
        rows = [(claim.text, claim.verdict, claim.evidence) for claim in claims]
    columns = ["study", "dataset", "claim", "verdict", "evidence"]
    return pd.DataFrame([(study.name, study.dataset, *row) for row in rows], columns=columns)
