"""Boosted trees whose leaves move neighbouring ranks together."""
