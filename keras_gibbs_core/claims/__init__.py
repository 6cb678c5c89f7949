"""What a certificate states.

- `risks` lists what can be bounded.
- `request` holds the user's options, and `plan` is their stored form.
- `outcomes` holds what each row contributes.
- `cutoffs` chooses a cut-off, and `statements` shares δ out and computes each bound.
- `weighting` checks that one row of each group stands for all rows.
"""
