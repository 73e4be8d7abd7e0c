"""Probabilities and marginal effects, with errors by the delta method."""
