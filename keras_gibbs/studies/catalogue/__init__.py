"""The studies that ship with the package, and the claims that they test.

- `selection`: the studies by name, on any data, in full or quick.
- `paper`, `convolutional`, `slides`, `measure_studies`: their settings.
- `replay`: the paper's four families with a true bound, and its five criteria for a bound.
- `claims`: a claim as comparisons between seeds; `paper_claims` and `slide_claims` list them.
- `verdicts`: the verdicts of a study's tables.
"""
