"""Guarantees by compression (Campi and Garatti 2023; Paccagnan, Campi and Garatti 2023).

A model is fitted on a few picked rows. With k the picked rows plus the other rows that it gets wrong,
its true error is at most about k/n. The theorem needs *preference*: deleting any rows but those k
changes no pick and no weight. Each module here keeps its part of that:

- `settings` lists, in advance, every way to run and every round to stop at.
- `order` places a row by its own values and those of the first picks.
- `inputs` fits scaling and vocabularies on picked rows.
- `learner` fits the weights on picked rows.
- `picking` chooses rows by the model so far and by the places of earlier picks.

`search` looks for the best entry of the list. It decides how tight the bound is, never whether it
holds, and `verify` does not use it.

Certificates are verified by running this code again, so a released setting cannot change its picks.
"""
