"""The work of the commands that need no framework: from files to a certificate, and back.

| module | job |
|---|---|
| `terms` | what a command asks a certificate to state |
| `sources` | reading a file as a certificate's rows were read |
| `predictions` | certifying a file of recorded predictions |
| `auditing` | an audit or a stratified sample of the pool in a file |
| `verifying` | checking a certificate against a file |
| `monitoring` | adding a file to a saved monitor |
| `gate` | whether a certificate shows what a release must meet |
| `summary` | a certificate for scripts |
"""
