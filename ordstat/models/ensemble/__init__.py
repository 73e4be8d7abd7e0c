"""Gaussian processes, a forest and proportional odds, averaged."""
