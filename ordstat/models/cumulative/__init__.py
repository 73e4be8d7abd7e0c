"""Cumulative link models: ``P(Y <= j) = F(theta_j - x'beta)``."""
