"""Whole jobs: extract, evaluate, train, predict, label and search. Nothing here knows of terminals."""
