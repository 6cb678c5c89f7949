"""A small, seeded version of benchmarks/coverage.py."""

import runpy

import pytest
from scipy import stats

from helpers import ROOT

simulation = runpy.run_path(str(ROOT / "benchmarks" / "coverage.py"))


def test_held_out_bounds_fail_no_more_than_delta_allows():
    for name, margins in simulation["margins"]("holdout", 300).items():
        # Clopper–Pearson is nearly exact, so too few failures would show a fault as well.
        assert 45 < sum(margins < 0) <= stats.binom.ppf(0.99, 300, simulation["DELTA"]), name


@pytest.mark.parametrize("route", ["data_free", "learned"])
def test_trained_bounds_hold_and_are_not_vacuous(route):
    for name, margins in simulation["margins"](route, 4).items():
        assert sum(margins < 0) <= (2 if "prior's" in name else 0), name
        assert margins.mean() < 0.4, name
