"""Partition schemes and the loop over their splits. Nothing here knows a model."""
