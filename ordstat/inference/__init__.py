"""Tests and intervals. They use a model's capabilities, never its family."""
