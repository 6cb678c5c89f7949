"""Experiments as data, one runner, and verdicts computed from its tables.

`sweeps` has the entry points: `reproduce`, `sweep` and `redraw`. It uses three folders, each of
which imports only those listed before it:

- `engine` trains any study into a folder, and reads the folder back as tables.
- `catalogue` holds the studies that ship with the package, and judges their claims.
- `pages` turns tables and verdicts into figures and a Markdown page.
"""
