"""Guarantees about a fixed pool of rows, of which a random few get labels.

| module | job |
|---|---|
| `pool` | what is known of every row before any has a label |
| `parts` | the regions that the questions are about, and a bound on the mistakes in each |
| `drawing` | how the budget is shared out, and which rows are drawn |
| `rates` | from those bounds to statements, with the proof that they hold together |
| `forecast` | the bounds to expect |
| `provenance` | what the certificate records and says |
"""
