"""The model frame: the rows in use, their ranks and their weights."""
