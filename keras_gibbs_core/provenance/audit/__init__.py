"""Guarantees about a fixed pool of rows, of which a random few get labels.

| module | job |
|---|---|
| `pool` | what is known of every row before any has a label, and its hashes |
| `ids` | the rows' ids, and the columns that labellers are shown |
| `names` | which classes there are, and which one each label or answer names |
| `positions` | the labels that come back, under the positions of the drawn rows |
| `parts` | the regions that the questions are about, and a bound on the mistakes in each |
| `judging` | how a judge tightens that bound |
| `drawing` | how the budget is shared out, and which rows are drawn |
| `strata` | the parts of a sample that the user drew, and the checks of how it was drawn |
| `rates` | from the parts' bounds to statements, with the proof that they hold together |
| `forecast` | the bounds to expect |
| `provenance` | what the certificate records and says |
"""
