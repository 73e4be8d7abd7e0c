"""Fits over the partitions of a Dask DataFrame, which never gather the table."""
