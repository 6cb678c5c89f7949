"""A certificate and its data as one page for a reviewer. `writing.write_report` is the way in."""
