"""The registry of methods, trained models, and the results that they give."""
