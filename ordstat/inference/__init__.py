"""Tests and intervals, on arrays."""
