"""The studies that ship with the package, and the claims that they test.

- `selection`: the studies by name, on any data, in full or quick.
- `paper`, `convolutional`, `slides`, `measure_studies`: their settings.
- `claims`: a claim as comparisons between seeds; `paper_claims` and `slide_claims` list them.
- `verdicts`: the verdicts of a study's tables.
"""
