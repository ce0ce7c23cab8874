"""Sampling, the plan, the pass over a file, and the one runner that drives every job."""
