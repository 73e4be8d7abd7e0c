"""Gaussian processes, boosted trees and proportional odds, pooled."""
