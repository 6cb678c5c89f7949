"""A certificate is a plan applied to a sample's outcomes.

`counting` is the one way from rows to statements. `issuing` and `verification` both take it.
"""
