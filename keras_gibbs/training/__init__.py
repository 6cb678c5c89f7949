"""What `GibbsMLP.fit` runs: its loss, its checks and its compiled loop."""
