"""Held-out rows that nobody chose, and training that a reviewer repeats bit for bit.

| module | job |
|---|---|
| `recipe`, `shares` | all that decides the training, and its share of δ |
| `split` | the order of the rows, and which are held out |
| `inputs` | the fixed layers, fitted on the training part |
| `exact` | arithmetic that every machine does alike |
| `trainer` | the training |
| `task` | those steps on one sample, and the limits on them |
| `provenance` | the record's fields, and their check |
| `search`, `history` | the issuer's side: trying recipes, and the figures of each epoch |

Stored certificates are verified by all but the last row, so what those compute cannot change.
"""
