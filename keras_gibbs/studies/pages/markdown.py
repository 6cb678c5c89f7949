"""Text and tables for a sweep's page."""

import re

import pandas as pd


def text(value: object) -> str:
    """Users' names stay text: no table cell, link, tag or formula starts inside them."""
    return re.sub(r"([\\`*\[\]|$&]|<(?! ))", r"\\\1", " ".join(str(value).split()))


def table(frame: pd.DataFrame) -> str:
    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(text, row)) + " |" for row in rows)
