"""Laying results out as tables."""
