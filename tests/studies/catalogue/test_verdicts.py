import dataclasses

import pandas as pd

from keras_gibbs.studies.catalogue import paper, selection, verdicts
from keras_gibbs.studies.engine.tables import StudyTables


def width_verdicts(bounds, status="done", **changes):
    arms = [arm for arm in ("MLP1", "MLP2", "MLP3") for _ in range(3)]
    runs = pd.DataFrame(
        {"arm": arms, "test_error": range(9, 0, -1), "energy_bound": bounds, "status": status}
    )
    study = dataclasses.replace(paper.study("width", "mnist"), **changes)
    return verdicts.judge(StudyTables(study, runs, pd.DataFrame(), {}))["verdict"].tolist()


def test_verdicts_follow_the_results():
    assert width_verdicts(range(9, 0, -1)) == ["reproduced", "reproduced"]
    assert width_verdicts(range(9)) == ["reproduced", "contradicted"]
    assert width_verdicts([9, 8, 5, 6, 5, 4, 3, 2, 1]) == ["reproduced", "inconclusive"]
    assert width_verdicts([9, 8, 7, 6, 5, 4, 3, 2, float("nan")]) == ["reproduced", "inconclusive"]


def test_altered_or_unfinished_studies_get_no_verdict():
    assert width_verdicts(range(9), seeds=[0, 1, 3]) == ["no verdict"]
    assert width_verdicts(range(9), status=["done"] * 8 + ["failed"]) == ["not finished"]
    assert not any(map(selection.is_official, selection.select(datasets=["mnist"], quick=True)))
