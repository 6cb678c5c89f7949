"""Write a made-up table of loans: python examples/make_loans.py loans.csv [ROWS].

It has what real tables have: an id, several rows a customer, categories, missing values, and a
text label with about 3% positives.
"""

import sys

import numpy as np
import pandas as pd


def loans(rows, seed=0):
    generator = np.random.default_rng(seed)
    customer = generator.integers(rows // 4, size=rows)
    income = generator.lognormal(10.6, 0.5, rows // 4).round(2)[customer]
    amount = generator.lognormal(9, 0.8, rows).round(2)
    late = generator.poisson(0.5, rows)
    purpose = generator.choice(["car", "home", "café", "school"], rows)
    risk = (
        3 * np.log(amount / income)
        + 2 * late
        + 3 * (purpose == "café")
        + generator.normal(size=rows)
    )
    return pd.DataFrame(
        {
            "id": np.arange(1, rows + 1),
            "customer": [f"C{number:06}" for number in customer],
            "income": np.where(generator.random(rows) < 0.03, np.nan, income),
            "amount": amount,
            "late payments": late,
            "purpose": np.where(generator.random(rows) < 0.02, None, purpose),
            "defaulted": np.where(risk > np.quantile(risk, 0.97), "yes", "no"),
        }
    )


if __name__ == "__main__":
    loans(int(sys.argv[2]) if len(sys.argv) > 2 else 40_000).to_csv(
        sys.argv[1], index=False, mode="x"
    )
