"""Chu and Ghahramani's (2005) Gaussian process for ordinal regression."""
